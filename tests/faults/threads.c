/* One process makes every kind of call at once: its threads check, read statistics, reconfigure,
 * start, exit and fork. Every key must end with exactly its limit. */
#include <pthread.h>
#include <unistd.h>

#include "support/standalone.h"

#define LIMIT 5
#define KEYS  500

static ratemap *map;
static atomic_bool is_over;
static atomic_int changes;
static atomic_int (*admitted)[KEYS]; /* shared with the children */
static _Atomic uint64_t first_key;

/* The sanitizers of gcc 12 and clang 14 let a fork copy their allocator's locks while held, and the
 * child then hangs in malloc. So with a sanitizer, a fork waits for the steps in progress. */
#ifdef RATEMAP_SANITIZED
#define FORKS_BETWEEN_STEPS true
#define STEPS_INITIALIZER   PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
#else
#define FORKS_BETWEEN_STEPS false
#define STEPS_INITIALIZER   PTHREAD_RWLOCK_INITIALIZER
#endif

/* ThreadSanitizer replaces the 128-bit CAS with a lock of its own process, so it is not atomic
 * between processes. The threads then also wait until the child has exited. */
#ifdef THREAD_SANITIZER
#define CHILD_RUNS_ALONE true
#else
#define CHILD_RUNS_ALONE false
#endif

static pthread_rwlock_t steps = STEPS_INITIALIZER;
static pthread_barrier_t started; /* a thread also allocates when it starts */

static void use_steps_lock(int (*operation)(pthread_rwlock_t *))
{
    REQUIRE(!FORKS_BETWEEN_STEPS || operation(&steps) == 0);
}

static void *check_some_keys(void *seed)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = ratemap_policy_at(map, algorithm);
        uint64_t key = random_below(seed, 4) + first_key;
        ratemap_request request = {.policy = policy, .key = &key, .key_len = sizeof key, .cost = 1};
        ratemap_header headers[RATEMAP_HEADERS_MAX];
        ratemap_decision decision;

        key %= KEYS;
        REQUIRE((key % 2 ? ratemap_check(policy, &key, sizeof key, 1, &decision)
                         : ratemap_check_all(&request, 1, &decision, NULL)) >= 0);
        REQUIRE(ratemap_headers(&decision, headers, RATEMAP_HEADERS_MAX) > 0);
        admitted[algorithm][key] += decision.allowed;
    }
    return NULL;
}

static void check(uint64_t *seed)
{
    check_some_keys(seed);
}

/* A thread's first call and its exit take liburcu's lock. */
static void check_in_new_thread(uint64_t *seed)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, check_some_keys, seed) == 0);
    pthread_join(thread, NULL);
}

static void watch(uint64_t *seed)
{
    ratemap_policy *policy = ratemap_policy_at(map, random_below(seed, KEY_ALGORITHMS));
    ratemap_stats stats = {.size = sizeof stats};
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_denied_key denied;

    REQUIRE(ratemap_policy_stats(policy, &stats) == RATEMAP_OK && stats.evicted == 0);
    REQUIRE(ratemap_policy_describe(policy, &info) == RATEMAP_OK && info.limit == LIMIT);
    REQUIRE(ratemap_denied_keys(policy, &denied, 1) >= 0 &&
            ratemap_health(map, NULL) == RATEMAP_OK);
    REQUIRE(ratemap_find(map, ratemap_policy_name(policy)) == policy);
    must_verify(map);
}

static void change(uint64_t *seed)
{
    int keys = KEYS + (int)random_below(seed, 100);

    must_apply(map, every_algorithm("private", LIMIT, endless_period(), keys).text);
    changes++;
    usleep(1000); /* lets others get the region's lock */
}

/* The other threads vanish in the child, in the middle of whatever they were doing. */
static void fork_and_check(uint64_t *seed)
{
    use_steps_lock(pthread_rwlock_wrlock);
    pid_t child = fork();

    if (child == 0) {
        alarm(60);
        check(seed);
        if (random_below(seed, 10) == 0)
            change(seed);
        watch(seed);
        _exit(EXIT_SUCCESS);
    }
    if (!CHILD_RUNS_ALONE)
        use_steps_lock(pthread_rwlock_unlock);
    must_finish(child);
    if (CHILD_RUNS_ALONE)
        use_steps_lock(pthread_rwlock_unlock);
    ++*seed;
    first_key++;
}

struct job {
    void (*step)(uint64_t *seed);
    uint64_t seed;
    pthread_t thread;
};

static void *repeat(void *argument)
{
    struct job *job = argument;

    pthread_barrier_wait(&started);
    while (!is_over) {
        use_steps_lock(pthread_rwlock_rdlock);
        job->step(&job->seed);
        use_steps_lock(pthread_rwlock_unlock);
    }
    return NULL;
}

static void audit(void)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = ratemap_policy_at(map, algorithm);
        for (uint64_t key = 0; key < KEYS; key++) {
            int more = 0;
            while (more <= LIMIT && ratemap_check(policy, &key, sizeof key, 1, NULL) == RATEMAP_OK)
                more++;
            if (admitted[algorithm][key] + more != LIMIT)
                errx(EXIT_FAILURE, "a %s key was admitted %d times and then %d more, not %d in all",
                     algorithms[algorithm]->name, admitted[algorithm][key], more, LIMIT);
        }
    }
}

int main(int argc, char **argv)
{
    struct job jobs[] = {
        {.step = check}, {.step = check_in_new_thread}, {.step = watch}, {.step = change}};
    int forks = count_argument(argc, argv, KEYS);
    uint64_t seed = 0;

    admitted = shared_memory(KEY_ALGORITHMS * sizeof *admitted);
    map = must_open(every_algorithm("private", LIMIT, endless_period(), KEYS).text);
    pthread_barrier_init(&started, NULL, COUNT_OF(jobs) + 1);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i].seed = fibonacci_hash(i + 1);
        REQUIRE(pthread_create(&jobs[i].thread, NULL, repeat, &jobs[i]) == 0);
    }
    pthread_barrier_wait(&started);
    for (int i = 0; i < forks || changes < 10; i++)
        fork_and_check(&seed);
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        pthread_join(jobs[i].thread, NULL);

    audit();
    ratemap_close(map);
    return EXIT_SUCCESS;
}
