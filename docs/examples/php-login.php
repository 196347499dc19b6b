<?php
// Returns an HTTP status. Your application provides password_is_right().
function log_in(string $name, string $password): int
{
    $account = strtolower($name);
    if ($account === '' || strlen($account) > 254) {
        return 400;
    }
    $limiter = new Ratemap\Limiter();
    $limits = [['login.address', $limiter->requestKey()], ['login.account', $account]];

    if (!$limiter->checkAll($limits)->allowed) {
        return 429;
    }
    if (!password_is_right($account, $password)) {
        return 401;
    }
    foreach ($limits as [$policy, $key]) {
        $limiter->refund($policy, $key);
    }
    return 200;
}
