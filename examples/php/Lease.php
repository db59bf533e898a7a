<?php

declare(strict_types=1);

namespace Dblock;

use LogicException;
use PDO;
use PDOException;

/** One grant of a Lock. */
final class Lease
{
    public readonly int $token;
    /** The tick to run, or null in a plain hold. */
    public readonly ?int $tickMs;
    private int $deadlineNs;
    private ?string $cancelledBy = null;
    private bool $finishing = false;

    /** @param array<string, int|string|null> $row */
    public function __construct(private readonly Lock $lock, array $row, int $sentNs, private readonly int $minHoldMs)
    {
        $this->token = (int) $row['token'];
        $this->tickMs = isset($row['tick_ms']) ? (int) $row['tick_ms'] : null;
        $this->countFrom($sentNs, $row);
    }

    /**
     * Renews when that is due, and throws LeaseLost or Cancelled if the work must stop. PHP has no
     * background thread, so call it between steps, each shorter than half the lock's ttlMs.
     */
    public function keepAlive(): void
    {
        $this->renewIfDue();
        if ($this->cancelledBy !== null || Lock::interrupted()) {
            throw new Cancelled($this->cancelledBy === null ? 'interrupted' : "cancelled by $this->cancelledBy");
        }
    }

    /** Like keepAlive, but never throws Cancelled: it is for the steps that clean up after that. */
    public function renewIfDue(): void
    {
        try {
            if ($this->leftMs() <= $this->lock->ttlMs * 2 / 3 && (!$this->renew() || $this->leftMs() <= 0)) {
                throw new LeaseLost('the lease was lost, or not renewed in time');
            }
        } catch (PDOException $error) {
            if ($this->leftMs() <= $this->lock->ttlMs / 2) { // too little for another step
                throw new LeaseLost('the lease was not renewed', previous: $error);
            }
            error_log("the lease was not renewed: {$error->getMessage()}");
        }
    }

    /** Call it last before commit. A lost lease rolls the transaction back, with error 31004. */
    public function guard(PDO $db): void
    {
        $this->lock->callOn($db, 'proc_dm_guard', $this->token);
    }

    /** Like guard, and the commit also ends the lease and records the run as succeeded. */
    public function finish(PDO $db): void
    {
        $this->finishing = true;
        $this->guard($db);
        $this->lock->callOn($db, ...$this->ending('succeeded', null));
    }

    /** Whether the work has ended the lease with finish. Throws if it called that, and did not commit. */
    public function finished(): bool
    {
        if ($this->finishing && $this->renew()) {
            throw new LogicException('finish was not committed');
        }
        return $this->finishing;
    }

    /** @return list<int|string|null> the procedure that ends this lease, and its arguments */
    public function ending(string $outcome, ?string $detail): array
    {
        return $this->tickMs === null
            ? ['proc_dm_release', $this->token, $this->minHoldMs]
            : ['proc_dm_end_run', $this->token, $outcome, $detail, null];
    }

    private function renew(): bool
    {
        $sent = hrtime(true);
        $row = $this->lock->call('proc_dm_renew', $this->token, $this->lock->ttlMs);
        $this->cancelledBy = $row['cancelled_by'];
        $this->countFrom($sent, $row);
        return $row['status'] === 'renewed';
    }

    private function leftMs(): float
    {
        return ($this->deadlineNs - hrtime(true)) / 1e6;
    }

    /** @param array<string, int|string|null> $row */
    private function countFrom(int $sentNs, array $row): void
    {
        // The reply may have been slow, so time counts from the request.
        $leftMs = $row['status'] === 'lost' ? 0 : (int) $row['expires_ms'] - (int) $row['now_ms'];
        $this->deadlineNs = $sentNs + $leftMs * 1_000_000;
    }
}
