/* `pound THREADS CALLS`: each thread calls strike(its number) CALLS times, or for ever for -1. */
#include <pthread.h>
#include <stdlib.h>

#define MAX_THREADS 16

static long calls;

void strike(long thread)
{
	__asm__ volatile("" : : "r"(thread));
}

void finished(void)
{
	__asm__ volatile("");
}

static void *pound(void *thread)
{
	for (long i = 0; i != calls; i++)
		strike((long)thread);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	if (count < 1 || count > MAX_THREADS)
		return 2;
	calls = strtol(argv[2], NULL, 10);
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, pound, (void *)i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	finished();
	return 0;
}
