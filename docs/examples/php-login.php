<?php
$limiter = new Ratemap\Limiter();
$user = 'user:' . hash('sha256', strtolower($_GET['user'] ?? ''));

$decision = $limiter->checkAll([
    ['login.address', $limiter->requestKey()],
    ['login.user', $user],
]);
foreach ($decision->headers() as $name => $value) {
    header("$name: $value");
}
if (!$decision->allowed) {
    http_response_code(429);
    exit('Try again in ' . ceil($decision->retryAfter) . ' seconds.');
}
