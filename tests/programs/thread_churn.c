/* `thread_churn N` runs N short threads, one after another. Each renames itself between calls. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "traced.h"

TRACED void job(void)
{
	KEEP();
}

TRACED void *worker(void *name)
{
	job();
	prctl(PR_SET_NAME, name);
	job();
	return NULL;
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, worker, "odd \"name\"\n\xff"))
			return 1;
		pthread_join(thread, NULL);
	}
	return 0;
}
