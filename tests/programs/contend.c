/*
 * `contend THREADS CALLS`: the threads start together, and each calls hit() CALLS times with a
 * 900-byte text of its own letter.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_THREADS = 26,
};

static pthread_barrier_t start;
static long calls;

__attribute__((noinline, noipa)) void hit(long call, long thread, const char *text)
{
	__asm__ volatile("" : : "r"(call), "r"(thread), "r"(text) : "memory");
}

static void *work(void *number)
{
	char text[901] = "";

	memset(text, 'a' + (int)(long)number, sizeof(text) - 1);
	pthread_barrier_wait(&start);
	for (long call = 0; call < calls; call++)
		hit(call, (long)number, text);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	long count = argc == 3 ? atol(argv[1]) : 0;

	if (count < 1 || count > MAX_THREADS)
		return 2;
	calls = atol(argv[2]);
	pthread_barrier_init(&start, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, work, (void *)i))
			return 1;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
