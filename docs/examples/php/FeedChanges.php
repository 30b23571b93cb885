<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Contracts\Queue\Job;
use Illuminate\Database\ConnectionInterface;

/**
 * Applies Feedmill's messages to the tables of schema.sql, with kind = "laravel" and job = 'App\Jobs\FeedChanges@handle'.
 * Messages can be applied in any order and any number of times.
 */
class FeedChanges
{
    private const UPSERT = 'INSERT INTO feed_records (feed, key, version, record) VALUES (?, ?, ?, ?)
        ON CONFLICT (feed, key) DO UPDATE SET version = excluded.version, record = excluded.record
        WHERE excluded.version > feed_records.version';
    private const COUNT_PART = 'INSERT INTO feed_parts (feed, version, part, parts) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING';
    private const NOTE_END = 'INSERT INTO feed_ends (feed, version) VALUES (?, ?) ON CONFLICT DO NOTHING';
    private const END_TYPES = ['feed.removed', 'feed.gone', 'feed.unlisted'];

    public function __construct(private ConnectionInterface $database)
    {
    }

    public function handle(Job $job, array $message): void
    {
        if ($message['type'] === 'changes') {
            $this->database->transaction(fn () => $this->apply($message));
        } elseif (in_array($message['type'], self::END_TYPES, true)) {
            $this->database->insert(self::NOTE_END, [$message['feed'], $message['version']]);
        }
        // Laravel runs a job of this kind again unless it is deleted.
        $job->delete();
    }

    private function apply(array $message): void
    {
        ['feed' => $feed, 'version' => $version, 'changes' => $changes] = $message;
        // Sort the rows so that concurrent jobs lock them in the same order.
        usort($changes, fn (array $a, array $b): int => strcmp($a['key'], $b['key']));
        foreach ($changes as $change) {
            $record = $change['op'] === 'removed' ? null : json_encode($change['record'], JSON_THROW_ON_ERROR);
            $this->database->insert(self::UPSERT, [$feed, $change['key'], $version, $record]);
        }
        if ($message['reason'] !== 'scan') {
            $this->database->insert(self::COUNT_PART, [$feed, $version, $message['part'], $message['parts']]);
        }
    }
}
