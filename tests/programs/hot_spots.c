/*
 * Calls tiny functions as fast as it can, and steady() after each thousand of them, until its input
 * ends. Each line of input starts the next phase, which has other hot functions. At the end it
 * prints how often steady() was called.
 */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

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

/* It is on the stack for a whole phase. */
TRACED void run_phase(int number, long between)
{
	static void (*const hot[PHASES])(void) = { hot_first, hot_second, hot_third };

	while (phase == number) {
		for (long i = 0; i < between; i++)
			hot[number]();
		steady();
	}
}

static void *work(void *between)
{
	for (int number; (number = phase) < PHASES;)
		run_phase(number, *(long *)between);
	return NULL;
}

int main(int argc, char **argv)
{
	long between = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
	pthread_t threads[THREADS];

	getchar();
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, &between);
	while (phase < PHASES)
		phase = getchar() == EOF ? PHASES : phase + 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%ld\n", rounds);
	return 0;
}
