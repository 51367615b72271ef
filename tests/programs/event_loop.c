/* A server in miniature: each line is a request, `f` forks a worker for one, and `r` restarts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "traced.h"

static int wakeups[2];

TRACED void f_request(void)
{
	KEEP();
}

TRACED int f_wait(int fd)
{
	unsigned char line[2];

	return read(fd, line, sizeof(line)) == sizeof(line) ? line[0] : 0;
}

TRACED void f_fork(void)
{
	if (!fork()) {
		f_request();
		_exit(0);
	}
	wait(NULL);
}

TRACED int f_loop(void)
{
	int order;

	while ((order = f_wait(STDIN_FILENO)) && order != 'r') {
		if (order == 'f')
			f_fork();
		else
			f_request();
		puts("done");
	}
	return order;
}

/* The loop runs inside qsort(), which has no frame pointer. */
TRACED int f_compare(const void *a, const void *b)
{
	puts("ready");
	while (f_loop())
		puts("done");
	return a == b;
}

TRACED void f_serve(void)
{
	volatile unsigned char untouched[30000];
	int pair[2] = { 0 };

	untouched[0] = 0;
	qsort(pair, 2, sizeof(*pair), f_compare);
	pair[0] = untouched[0];
}

TRACED void *f_helper(void *barrier)
{
	pthread_barrier_wait(barrier);
	f_wait(wakeups[0]);
	f_request();
	return NULL;
}

int main(void)
{
	pthread_barrier_t barrier;
	pthread_t helper;

	setlinebuf(stdout);
	if (pipe(wakeups) || pthread_barrier_init(&barrier, NULL, 2) ||
	    pthread_create(&helper, NULL, f_helper, &barrier))
		return 1;
	pthread_barrier_wait(&barrier);
	f_serve();
	close(wakeups[1]);
	return pthread_join(helper, NULL);
}
