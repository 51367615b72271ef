/* A queue of descriptors, and a pool of threads that grows to close them. */
#include "kernel/closer.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/thread.h"
#include "base/vec.h"

#define MAX_THREADS 32
#define MAX_THREADS_IN_ALL 4096

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t work, all_closed;
	VEC(int) queue;
	size_t next; /* in @queue */
	size_t open; /* queued, or being closed */
	bool ending;
	VEC(pthread_t) threads;
};

static void *close_queued(void *argument)
{
	struct closer *closer = argument;

	pthread_mutex_lock(&closer->lock);
	while (!closer->ending) {
		int fd;

		if (closer->next == closer->queue.n) {
			closer->next = closer->queue.n = 0;
			pthread_cond_wait(&closer->work, &closer->lock);
			continue;
		}
		fd = closer->queue.v[closer->next++];
		pthread_mutex_unlock(&closer->lock);
		close(fd);
		pthread_mutex_lock(&closer->lock);
		if (--closer->open == 0)
			pthread_cond_signal(&closer->all_closed);
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

struct closer *closer_new(void)
{
	struct closer *closer = xzalloc(sizeof(*closer));

	pthread_mutex_init(&closer->lock, NULL);
	pthread_cond_init(&closer->work, NULL);
	pthread_cond_init(&closer->all_closed, NULL);
	return closer;
}

static void add(struct closer *closer, int fd, size_t most_threads)
{
	pthread_t thread;

	pthread_mutex_lock(&closer->lock);
	while (closer->threads.n <= closer->open && closer->threads.n < most_threads &&
	       thread_start(&thread, close_queued, closer) == 0)
		vec_push(&closer->threads, thread);
	if (closer->threads.n) {
		vec_push(&closer->queue, fd);
		closer->open++;
		pthread_cond_signal(&closer->work);
	} else {
		close(fd);
	}
	pthread_mutex_unlock(&closer->lock);
}

void closer_add(struct closer *closer, int fd)
{
	add(closer, fd, MAX_THREADS);
}

void closer_add_now(struct closer *closer, int fd)
{
	add(closer, fd, MAX_THREADS_IN_ALL);
}

size_t closer_wait(struct closer *closer, uint64_t timeout_ns)
{
	struct timespec deadline = clock_timespec(clock_now() + timeout_ns);
	size_t open;
	int err = 0;

	pthread_mutex_lock(&closer->lock);
	while (closer->open && !err)
		err = pthread_cond_clockwait(&closer->all_closed, &closer->lock, CLOCK_MONOTONIC,
					     &deadline);
	open = closer->open;
	pthread_mutex_unlock(&closer->lock);
	return open;
}

void closer_free(struct closer *closer)
{
	struct progress progress = progress_start("Detaching probes");
	size_t total, open;

	if (!closer)
		return;
	total = closer_wait(closer, 0);
	while ((open = closer_wait(closer, 100 * MILLISECOND)))
		progress_update(&progress, total - open, total);
	progress_end(&progress);

	pthread_mutex_lock(&closer->lock);
	closer->ending = true;
	pthread_cond_broadcast(&closer->work);
	pthread_mutex_unlock(&closer->lock);
	vec_each(thread, &closer->threads)
		pthread_join(*thread, NULL);
	pthread_cond_destroy(&closer->all_closed);
	pthread_cond_destroy(&closer->work);
	pthread_mutex_destroy(&closer->lock);
	vec_free(&closer->threads);
	vec_free(&closer->queue);
	free(closer);
}
