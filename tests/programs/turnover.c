/*
 * For each number that it reads, runs so many rounds of a short thread, a forked child and a child
 * that execs, and then prints how often job() has been called in all. With -DLIBRARY this is
 * ./libturnover.so, which gives a tracer something to attach in each new process.
 */
#include "traced.h"

#ifdef LIBRARY

TRACED void chore(void)
{
	KEEP();
}

#else

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CALLS = 20
};

static atomic_long *calls;
static void (*library_function)(void);

TRACED long job(long n)
{
	KEEP();
	return n;
}

static void *work(void *unused)
{
	for (long n = 0; n < CALLS; n++)
		job(n);
	*calls += CALLS;
	library_function();
	return unused;
}

static void run_child(const char *program)
{
	pid_t child = fork();

	if (child) {
		waitpid(child, NULL, 0);
		return;
	}
	work(NULL);
	if (program)
		execl(program, program, "leave", NULL);
	_exit(0);
}

int main(int argc, char **argv)
{
	char line[32];

	if (argc > 1)
		return 0;
	calls = mmap(NULL, sizeof(*calls), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	library_function = (void (*)(void))dlsym(dlopen("./libturnover.so", RTLD_NOW), "chore");
	while (fgets(line, sizeof(line), stdin)) {
		for (long rounds = strtol(line, NULL, 10); rounds > 0; rounds--) {
			pthread_t thread;

			if (pthread_create(&thread, NULL, work, NULL))
				return 1;
			run_child(NULL);
			run_child(argv[0]);
			pthread_join(thread, NULL);
		}
		printf("%ld\n", (long)*calls);
		fflush(stdout);
	}
	return 0;
}

#endif
