<?php

// Runs each line of the file JOBS as a job of the example's class.

require 'Illuminate/autoload.php';
require getenv('EXAMPLES') . '/php/FeedChanges.php';

$database = new Illuminate\Database\Capsule\Manager();
$database->addConnection(['url' => getenv('DATABASE_URL')]);
$example = new App\Jobs\FeedChanges($database->getConnection());
foreach (file(getenv('JOBS')) as $line) {
    $job = new Illuminate\Queue\Jobs\SyncJob($database->getContainer(), $line, 'sync', 'feeds');
    $example->handle($job, json_decode($line, true));
}
