# shellcheck shell=bash
# Runs tasks of tools/dev as timed steps, for .ci/run and `tools/dev full`.

# run_steps STEP...
# Each step is one string, such as "fuzz --quick". Stops at the first that fails.
run_steps() {
    local step started
    for step; do
        echo "=== $step"
        started=$SECONDS
        # shellcheck disable=SC2086 # a step is a task and its arguments
        "${launcher[@]}" tools/dev $step || {
            echo "=== $step failed after $((SECONDS - started)) s"
            return 1
        }
        echo "=== $step took $((SECONDS - started)) s" | tee -a "$step_times"
    done
}

# start_background_steps STEP...
# Many tests leave a core idle. These steps use it at the lowest priority, so they must not be
# sensitive to timing. They get their own process group, which is stopped if another step fails.
start_background_steps() {
    set -m
    (
        launcher=(nice -n 19)
        run_steps "$@"
    ) >build/background.log 2>&1 </dev/null &
    background=$!
    set +m
    trap 'kill -- -"$background" 2>/dev/null || true' EXIT
}

finish_steps() {
    local status=0
    wait "$background" || status=$?
    trap - EXIT
    cat build/background.log
    echo
    cat "$step_times"
    echo "=== total $SECONDS s"
    return "$status"
}

launcher=()
step_times=build/step-times.log
mkdir -p build
: >"$step_times"
