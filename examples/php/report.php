<?php

// Writes a report under a lock, then another once for this hour.

declare(strict_types=1);

use Dblock\Lease;
use Dblock\Lock;

require __DIR__ . '/Cancelled.php';
require __DIR__ . '/Lease.php';
require __DIR__ . '/LeaseLost.php';
require __DIR__ . '/Lock.php';

ini_set('mysqlnd.net_read_timeout', '10'); // PDO::ATTR_TIMEOUT covers only connecting
$connect = fn (): PDO => new PDO(
    sprintf('mysql:host=%s;port=%d;dbname=%s;charset=utf8mb4', getenv('DB_HOST'), getenv('DB_PORT'), getenv('DB_NAME')),
    (string) getenv('DB_USER'),
    (string) getenv('DB_PASSWORD'),
);

$writeReport = function (Lease $lease) use ($connect): void {
    $lease->keepAlive();
    $db = $connect();
    $db->beginTransaction();
    $db->prepare('INSERT INTO reports VALUES (?, ?)')->execute([$lease->token, $lease->tickMs]);
    $lease->finish($db);
    $db->commit();
};

pcntl_signal(SIGINT, Lock::interrupt(...));
pcntl_signal(SIGTERM, Lock::interrupt(...));

if (!(new Lock($connect, 'report', 'daily'))->hold($writeReport)) {
    echo "skipped\n";
}

$hourMs = intdiv(time(), 3600) * 3_600_000;
(new Lock($connect, 'report', 'hourly'))->runTick($hourMs, $writeReport);
