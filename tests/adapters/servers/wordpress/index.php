<?php
// The front controller. It has a home page, and /echo answers with the request's body.
$path = parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
if ($path === '/echo') {
    readfile('php://input');
} elseif ($path === '/') {
    echo basename(__DIR__);
} else {
    http_response_code(404);
}
