<?php

// Runs Laravel's own queue worker on the example job, without an app around it.

require 'Illuminate/autoload.php';
require getenv('EXAMPLES') . '/php/FeedChanges.php';

use Illuminate\Queue\{Worker, WorkerOptions};

$database = new Illuminate\Database\Capsule\Manager();
$database->addConnection(['url' => getenv('DATABASE_URL')]);
$app = $database->getContainer();
$events = new Illuminate\Events\Dispatcher($app);
$server = ['host' => '127.0.0.1', 'port' => parse_url(getenv('REDIS_URL'), PHP_URL_PORT)];
$app->instance(Illuminate\Contracts\Events\Dispatcher::class, $events);
$app->instance(Illuminate\Database\ConnectionInterface::class, $database->getConnection());
$app->instance('redis', new Illuminate\Redis\RedisManager($app, 'phpredis', [
    'options' => ['prefix' => 'shop_database_'],
    'default' => $server,
]));
$queue = new Illuminate\Queue\Capsule\Manager($app);
$queue->addConnection(['driver' => 'redis', 'connection' => 'default', 'queue' => 'feeds', 'block_for' => 1]);

$handler = new class implements Illuminate\Contracts\Debug\ExceptionHandler {
    public function report(Throwable $error) { fwrite(STDERR, 'failed: ' . $error->getMessage() . "\n"); }
    public function shouldReport(Throwable $error) { return true; }
    public function render($request, Throwable $error) {}
    public function renderForConsole($output, Throwable $error) {}
};
$worker = new Worker($queue->getQueueManager(), $events, $handler, fn () => false);
while (true) {
    $worker->runNextJob('default', 'feeds', new WorkerOptions(sleep: 0));
}
