<?php

declare(strict_types=1);

namespace Dblock;

use RuntimeException;

/** Somebody has asked for the run to stop, or the process was interrupted. The lock is still held. */
final class Cancelled extends RuntimeException
{
}
