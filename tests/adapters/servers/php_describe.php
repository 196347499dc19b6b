<?php
// Prints the classes of the Ratemap namespace: the extension's, or those of the file given.

if (isset($argv[1])) {
    require $argv[1];
}

function describe_method(ReflectionMethod $method): array
{
    $parameters = array_map(
        fn ($parameter) => [
            $parameter->name,
            (string) $parameter->getType(),
            $parameter->isOptional() ? var_export($parameter->getDefaultValue(), true) : null,
        ],
        $method->getParameters(),
    );
    return [$method->name, $method->getModifiers(), $parameters, (string) $method->getReturnType()];
}

function describe_property(ReflectionProperty $property): array
{
    return [$property->name, $property->getModifiers(), (string) $property->getType()];
}

$classes = [];
foreach (preg_grep('/^Ratemap\\\\/', get_declared_classes()) as $name) {
    $class = new ReflectionClass($name);
    $is_own = fn ($member) => $member->class === $name;
    $classes[$name] = [
        $class->getModifiers(),
        get_parent_class($name),
        array_map('describe_property', [...array_filter($class->getProperties(), $is_own)]),
        array_map('describe_method', [...array_filter($class->getMethods(), $is_own)]),
    ];
}
echo json_encode($classes);
