<?php
// A server that works as Workerman does: forked command-line workers each serve many requests.
// Its arguments are a file that defines handle(), a port, and the number of workers.

[, $handler, $port, $workers] = $argv;
require $handler;

// It answers as harness.Backend does, but pauses before the whole body.
function respond(string $method, string $target, array $headers, string $body): array
{
    [$path, $query] = explode('?', "$target?");
    $is_reply = str_starts_with($path, '/reply');
    parse_str($is_reply || $path === '/own' ? $query : '', $options);
    if (str_starts_with($path, '/held') || isset($options['wait'])) {
        file_get_contents('http://127.0.0.1:' . getenv('BACKEND_PORT') . '/held');
    }
    usleep((int) (($options['pause'] ?? 0) * 1e6));
    $own = array_diff_key($options, ['status' => 0, 'wait' => 0, 'pause' => 0]);
    return [(int) ($options['status'] ?? 200), $own, ($is_reply ? $body : '') ?: 'ok'];
}

function read_body($client, array $headers): string
{
    if (!isset($headers['Transfer-Encoding'])) {
        return stream_get_contents($client, (int) ($headers['Content-Length'][0] ?? 0));
    }
    for ($body = ''; $size = hexdec(trim(fgets($client))); fgets($client)) {
        $body .= stream_get_contents($client, $size);
    }
    fgets($client);
    return $body;
}

function serve($client, string $peer): void
{
    if (!$line = fgets($client)) {
        return;
    }
    [$method, $target] = explode(' ', $line);
    for ($headers = []; $line = rtrim(fgets($client), "\r\n");) {
        [$name, $value] = explode(':', $line, 2);
        $headers[$name][] = trim($value);
    }

    $body = read_body($client, $headers);
    [$status, $headers, $body] = handle($method, $target, strtok($peer, ':'), $headers, $body);
    $head = "HTTP/1.0 $status Status\r\n";
    foreach ($headers as $name => $value) {
        $head .= "$name: $value\r\n";
    }
    fwrite($client, "$head\r\n" . ($method === 'HEAD' ? '' : $body));
}

$options = stream_context_create(['socket' => ['backlog' => 256]]);
$listener = stream_socket_server("tcp://127.0.0.1:$port", context: $options);
for ($running = 0; $running < $workers || pcntl_wait($status) > 0; $running++) {
    if (pcntl_fork() === 0) {
        while ($client = stream_socket_accept($listener, -1, $peer)) {
            serve($client, $peer);
            fclose($client);
        }
        exit(1);
    }
}
