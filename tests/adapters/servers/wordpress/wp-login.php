<?php
// Answers as WordPress does, and records each password that it checks.
if (($_REQUEST['action'] ?? '') === 'postpass') {
    header('Location: /');
} elseif (isset($_POST['log'], $_POST['pwd'])) {
    $attempt = basename(__DIR__) . ' ' . strtolower(trim($_POST['log'])) . "\n";
    file_put_contents(__DIR__ . '/../attempts', $attempt, FILE_APPEND | LOCK_EX);
    if ($_POST['pwd'] === 'right') {
        header('Location: /wp-admin/');
    }
}
echo 'login';
