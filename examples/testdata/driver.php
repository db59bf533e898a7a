<?php

// Lets the Go tests steer php/Lock.php. driver_test.go has the orders.

declare(strict_types=1);

use Dblock\Cancelled;
use Dblock\Lease;
use Dblock\LeaseLost;
use Dblock\Lock;

require __DIR__ . '/../php/Cancelled.php';
require __DIR__ . '/../php/Lease.php';
require __DIR__ . '/../php/LeaseLost.php';
require __DIR__ . '/../php/Lock.php';

[, $order, $type, $id] = $argv;
$habit = getenv('DB_HABIT');
ini_set('mysqlnd.net_read_timeout', (string) intdiv((int) getenv('DB_TIMEOUT_MS'), 1000));
pcntl_signal(SIGTERM, Lock::interrupt(...));

$connect = fn (): PDO => new PDO(
    sprintf('mysql:host=%s;port=%d;dbname=%s;', getenv('DB_HOST'), getenv('DB_PORT'), getenv('DB_NAME'))
        . ($habit === 'latin1' ? 'charset=latin1' : 'charset=utf8mb4'),
    (string) getenv('DB_USER'),
    (string) getenv('DB_PASSWORD'),
    [PDO::ATTR_AUTOCOMMIT => $habit !== 'autocommit-off', PDO::ATTR_EMULATE_PREPARES => $habit !== 'prepared']
        + ($habit === 'zone' ? [PDO::MYSQL_ATTR_INIT_COMMAND => "SET time_zone = '+09:00'"] : []),
);

$query = function (PDO $db, string $sql, int|string ...$args): array {
    $statement = $db->prepare($sql);
    $statement->execute($args);
    $row = $statement->columnCount() > 0 ? $statement->fetch(PDO::FETCH_NUM) : [];
    $statement->closeCursor();
    return $row;
};

$write = function (string $step, Lease $lease) use ($connect, $query): void {
    $db = $connect();
    if ($step === 'add') {
        [$n] = $query($db, 'SELECT n FROM counter');
        usleep(20_000);
        $query($db, 'UPDATE counter SET n = ?', $n + 1);
        return;
    }
    if ($step !== 'finish-alone') {
        $db->beginTransaction();
    }
    $query($db, 'INSERT INTO reports VALUES (?, NULL)', $lease->token);
    $step === 'write' ? $lease->guard($db) : $lease->finish($db);
    $step === 'finish-undone' ? $db->rollBack() : $db->commit();
};

$linger = function (Lease $lease): string {
    stream_set_blocking(STDIN, false);
    while (($line = fgets(STDIN)) === false && !feof(STDIN)) {
        $lease->renewIfDue();
        usleep(20_000);
    }
    stream_set_blocking(STDIN, true);
    return trim((string) $line);
};

$work = function (Lease $lease) use ($write, $linger, $id): void {
    echo "working $lease->token ", $lease->tickMs ?? '-', "\n";
    while (($step = trim((string) fgets(STDIN))) === 'finish') {
        $write($step, $lease);
        echo "finished\n";
    }
    if ($step === 'throw') {
        throw new DomainException("thrown\n$id\xff");
    } elseif ($step === 'watch' || $step === 'linger') {
        echo "watching\n";
        try {
            while (true) {
                $lease->keepAlive();
                usleep(20_000);
            }
        } catch (LeaseLost | Cancelled $stop) {
            echo "stopped\n";
            if ($step === 'watch' || $linger($lease) === 'throw') {
                throw $stop;
            }
        }
    } elseif ($step !== 'return') {
        $write($step, $lease);
    }
};

$bare = function (PDO $db) use ($order, $type, $id, $query): string {
    $acquire = 'CALL proc_dm_acquire(?, ?, 600000, NULL, NULL)';
    switch ($order) {
        case 'bare-lease':
            [$first, $token] = $query($db, $acquire, $type, $id);
            [$second] = $query($db, $acquire, $type, $id);
            [$third] = $query($db, 'CALL proc_dm_release(?, ?, ?, NULL)', $type, $id, $token);
            return "$first $second $third";
        case 'bare-classic':
            $query($db, 'CALL proc_dm_lock(?, ?, 5, @until)', $type, $id);
            [$until] = $query($db, 'SELECT @until');
            $query($db, 'CALL proc_dm_unlock(?, ?, ?, @released)', $type, $id, $until);
            $query($db, 'COMMIT');
            return $query($db, 'SELECT @released')[0] ? 'ran' : 'refused';
        case 'bare-unread':
            $statement = $db->prepare($acquire);
            $statement->execute([$type, $id]);
            $statement->fetchAll();
            return $query($db, $acquire, $type, $id)[0];
        default:
            $db->beginTransaction();
            $query($db, 'INSERT INTO reports VALUES (1, NULL)');
            try {
                return $query($db, $acquire, $type, $id)[0];
            } finally {
                $db->commit();
            }
    }
};

while (($line = fgets(STDIN)) !== false) {
    [$ttlMs, $tickMs] = array_map('intval', explode(' ', $line));
    $lock = new Lock($connect, $type, $id, $ttlMs);
    try {
        $answer = match ($order) {
            'hold' => $lock->hold($work) ? 'ran' : 'refused',
            'hold-an-hour' => $lock->hold($work, 3_600_000) ? 'ran' : 'refused',
            'tick' => $lock->runTick($tickMs, $work) ? 'ran' : 'refused',
            default => $bare($connect()),
        };
    } catch (LeaseLost) {
        $answer = 'lost';
    } catch (PDOException $error) {
        $answer = "error {$error->errorInfo[1]}";
    } catch (LogicException | RuntimeException $error) {
        $answer = strtok($error->getMessage(), "\n");
    }
    echo "$answer\n";
}
