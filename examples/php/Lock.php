<?php

declare(strict_types=1);

namespace Dblock;

use Closure;
use PDO;
use PDOException;
use RuntimeException;
use Throwable;

/** A named lock. */
final class Lock
{
    private static bool $interrupted = false;

    /** @param Closure(): PDO $connect opens a new connection, which throws its errors */
    public function __construct(
        private readonly Closure $connect,
        private readonly string $type,
        private readonly string $id,
        public readonly int $ttlMs = 30_000,
    ) {
    }

    /** Has keepAlive throw Cancelled from now on, under every lock of this process. It is a signal handler. */
    public static function interrupt(): void
    {
        self::$interrupted = true;
    }

    public static function interrupted(): bool
    {
        if (function_exists('pcntl_signal_dispatch')) {
            pcntl_signal_dispatch(); // pcntl_async_signals would drop a signal that comes while a call fails
        }
        return self::$interrupted;
    }

    /**
     * Runs $work, and keeps others out for at least $minHoldMs. Returns false if the lock was refused.
     *
     * @param callable(Lease): void $work begins and commits its own transaction
     */
    public function hold(callable $work, int $minHoldMs = 0): bool
    {
        [$owner, $request] = self::identity();
        $lease = $this->claim($request, $minHoldMs, 'proc_dm_acquire', $this->ttlMs, $owner, $request);
        return $lease !== null && $this->run($work, $lease);
    }

    /**
     * Runs $work for a tick. Returns false if the tick was refused.
     *
     * @param callable(Lease): void $work
     */
    public function runTick(int $tickMs, callable $work, int $maxAttempts = 1): bool
    {
        // An unfinished earlier tick is granted first.
        do {
            [$owner, $request] = self::identity();
            $args = [$tickMs, $this->ttlMs, $owner, $request, $maxAttempts];
            $lease = $this->claim($request, 0, 'proc_dm_begin_run', ...$args);
        } while ($lease !== null && $this->run($work, $lease) && $lease->tickMs !== $tickMs);
        return $lease !== null;
    }

    /**
     * Calls a procedure on its own connection, outside any transaction.
     *
     * @return array<string, int|string|null>
     */
    public function call(string $procedure, int|string|null ...$args): array
    {
        for ($try = 1;; $try++) {
            try {
                return $this->callOn(($this->connect)(), $procedure, ...$args);
            } catch (PDOException $error) {
                // A call that failed may have taken effect, and is safe to repeat.
                if ($try === 3 || in_array($error->errorInfo[1] ?? 0, range(31001, 31005), true)) {
                    throw $error;
                }
                usleep(200_000);
            }
        }
    }

    /**
     * Calls a procedure once, with this lock's name before $args.
     *
     * @return array<string, int|string|null>
     */
    public function callOn(PDO $db, string $procedure, int|string|null ...$args): array
    {
        // As bytes, a text is the same in any connection's character set.
        $args = [$this->type, $this->id, ...$args];
        $marks = array_map(fn ($arg): string => is_string($arg) ? 'UNHEX(?)' : '?', $args);
        $statement = $db->prepare("CALL $procedure(" . implode(', ', $marks) . ')');
        $statement->execute(array_map(fn ($arg) => is_string($arg) ? bin2hex($arg) : $arg, $args));
        $row = $statement->columnCount() > 0 ? $statement->fetch(PDO::FETCH_ASSOC) : [];
        $statement->closeCursor(); // reads the extra result that ends every CALL
        return $row;
    }

    private function checkSchema(): void
    {
        try { // a current schema rejects the null, and changes nothing
            $this->call('proc_dm_hand_back', null);
        } catch (PDOException $error) {
            if (($error->errorInfo[1] ?? 0) === 1305) {
                throw new RuntimeException('the schema is missing or too old: run "dblock migrate up"', 0, $error);
            }
        }
    }

    /** Returns a lease on which work can start, or null if the lock was refused. */
    private function claim(string $request, int $minHoldMs, string $procedure, int|string ...$args): ?Lease
    {
        $this->checkSchema();
        try {
            $sent = hrtime(true);
            $row = $this->call($procedure, ...$args);
            if ($row['status'] === 'acquired') {
                $lease = new Lease($this, $row, $sent, $minHoldMs);
                $lease->keepAlive(); // the grant may have been slow to arrive
                return $lease;
            }
        } catch (Throwable $error) {
            try { // the server may have made the grant, or may yet make it
                $this->call('proc_dm_hand_back', $request);
            } finally {
                throw $error;
            }
        }
        if (($row['tick_outcome'] ?? 'succeeded') !== 'succeeded') {
            throw new RuntimeException('a later tick has begun, and the history shows no success for this one');
        }
        return null;
    }

    /** @param callable(Lease): void $work */
    private function run(callable $work, Lease $lease): bool
    {
        try {
            $work($lease);
            if ($lease->finished()) {
                return true;
            }
        } catch (Throwable $error) {
            // The server would refuse a message that is not UTF-8.
            $detail = substr($error::class . ': ' . $error->getMessage(), 0, 4096);
            $detail = json_decode(json_encode($detail, JSON_INVALID_UTF8_SUBSTITUTE));
            try {
                $this->call(...$lease->ending('failed', $detail));
            } catch (PDOException $second) {
                error_log("the lease is left to expire: {$second->getMessage()}");
            }
            throw $error;
        }
        if ($this->succeed($lease) === 'lost') {
            throw new LeaseLost('the lease was lost before the work ended');
        }
        return true;
    }

    /** Keeps trying for a minute: unless the success is recorded, the tick may run again. */
    private function succeed(Lease $lease): string
    {
        $giveUpNs = hrtime(true) + 60_000_000_000;
        while (true) {
            try {
                return (string) $this->call(...$lease->ending('succeeded', null))['status'];
            } catch (PDOException $error) {
                if (hrtime(true) > $giveUpNs) {
                    throw $error;
                }
                usleep(200_000);
            }
        }
    }

    /** @return array{string, string} an owner for people to read, and a request id for one claim */
    private static function identity(): array
    {
        return [gethostname() . ':' . getmypid(), bin2hex(random_bytes(16))];
    }
}
