<?php
// Returns a status, headers and a body. So does respond(), which your application provides.
// To fail open, continue with a null $decision after a LimiterException.
function handle(
    string $method, string $target, string $address, array $headers, string $body,
): array {
    $limiter = (new Ratemap\Limiter())
        ->forRequest($method, $target, $address, $headers, $body, reportsResponse: true);
    try {
        $decision = $limiter->checkRequest();
        $refusal = $decision && !$decision->allowed ? $limiter->refusal($decision) : null;
    } catch (Ratemap\InputException $error) {
        $refusal = $limiter->refusal($error);
    } catch (Ratemap\LimiterException $error) {
        error_log("ratemap: {$error->getMessage()}");
        $refusal = $limiter->refusal($error);
    }
    if ($refusal) {
        return [$refusal->status, $refusal->headers, $refusal->body];
    }

    [$status, $own] = [500, []]; // if respond() throws
    try {
        $decision?->wait();
        [$status, $own, $content] = respond($method, $target, $headers, $body);
        $ours = $decision?->headers($own) ?? [];
        return [$status, $ours + array_diff_ukey($own, $ours, 'strcasecmp'), $content];
    } finally {
        $limiter->reportResponse($status, $own);
        $limiter->endRequest();
    }
}
