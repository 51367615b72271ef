/*
 * Calls a tiny function as fast as it can, and steady() for a fiftieth of the time, whatever its
 * probes cost. Each byte of input starts a phase with another hot function. At the end of the input
 * it prints how often steady() was called.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "traced.h"

enum {
	THREADS = 2,
	PHASES = 3,
};

static atomic_int phase;
static atomic_long rounds;
static volatile int sink;

TRACED void hot_first(void)
{
	sink = 1;
}

TRACED void hot_second(void)
{
	sink = 2;
}

TRACED void hot_third(void)
{
	sink = 3;
}

TRACED void steady(void)
{
	rounds++;
}

static inline __attribute__((always_inline)) long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* It is on the stack for a whole phase. */
TRACED void run_phase(int number)
{
	static void (*const hot[PHASES])(void) = { hot_first, hot_second, hot_third };

	while (phase == number) {
		long start = now(), until;

		steady();
		until = start + 50 * (now() - start);
		do {
			for (int i = 0; i < 16; i++)
				hot[number]();
		} while (now() < until && phase == number);
	}
}

static void *work(void *unused)
{
	for (int number; (number = phase) < PHASES;)
		run_phase(number);
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];

	getchar();
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	while (phase < PHASES)
		phase = getchar() == EOF ? PHASES : phase + 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%ld\n", rounds);
	return 0;
}
