/* `sleeper SCENE...` enters the kernel, and leaves the CPU, in known ways. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "traced.h"

enum {
	CROWD = 40
};

static int channel[2];
static atomic_int sleepers[CROWD], stop;

TRACED long reader(int fd)
{
	char bytes[8];
	long got = read(fd, bytes, sizeof(bytes));

	KEEP();
	return got;
}

/* Reads the file `data` to its end. */
TRACED void load(void)
{
	int fd = open("data", O_RDONLY);

	while (reader(fd) > 0)
		continue;
	close(fd);
	KEEP();
}

static void wait_until_asleep(atomic_int *tid)
{
	char path[64], text[256] = "";

	while (!*tid)
		sched_yield();
	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", *tid);
	/* That file names a system call, 0 for read(), only once the thread is off the CPU. */
	while (text[0] != '0') {
		int fd = open(path, O_RDONLY);

		if (pread(fd, text, sizeof(text), 0) < 0)
			exit(1);
		close(fd);
	}
}

static void *listen_once(void *tid)
{
	pthread_setname_np(pthread_self(), "listener");
	*(atomic_int *)tid = gettid();
	reader(channel[0]);
	return NULL;
}

static void wake_listeners(int count)
{
	pthread_t threads[CROWD];

	for (int i = 0; i < count; i++) {
		sleepers[i] = 0;
		pthread_create(&threads[i], NULL, listen_once, &sleepers[i]);
		wait_until_asleep(&sleepers[i]);
	}
	for (int i = 0; i < count; i++)
		if (write(channel[1], "12345678", 8) != 8)
			exit(1);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void wake(void)
{
	wake_listeners(1);
}

static void crowd(void)
{
	wake_listeners(CROWD);
}

TRACED void nap(void)
{
	usleep(50000);
	KEEP();
}

static long preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

TRACED void spin(void)
{
	for (long goal = preemptions() + 3; preemptions() < goal;)
		continue;
}

static void *rival(void *unused)
{
	while (!stop)
		continue;
	return unused;
}

/* Prints the CPU that it fights for. */
static void contend(void)
{
	int cpu = sched_getcpu();
	pthread_t thread;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_create(&thread, NULL, rival, NULL);
	spin();
	stop = 1;
	pthread_join(thread, NULL);
	printf("%d\n", cpu);
}

TRACED void on_signal(int number)
{
	(void)number;
	getppid();
	KEEP();
}

static void interrupt(void)
{
	signal(SIGUSR1, on_signal);
	kill(getpid(), SIGUSR1);
	getppid();
}

/* Calls whose events have other names, and 32-bit getpid(), which has the number of writev(). */
static void oddities(void)
{
	long number = 20;

	syscall(SYS_uname, NULL);
	syscall(SYS_fstat, -1, NULL);
	syscall(SYS_fstat, -1, NULL);
	/* A kernel without 32-bit calls answers with a signal. */
	signal(SIGSEGV, _exit);
	__asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
}

/* Goes on as `./successor load`. */
TRACED void replace(void)
{
	execl("./successor", "successor", "load", NULL);
	exit(1);
}

static const struct {
	const char *name;
	void (*play)(void);
} scenes[] = {
	{ "load", load },	{ "wake", wake },	  { "crowd", crowd },
	{ "nap", nap },		{ "contend", contend },	  { "interrupt", interrupt },
	{ "replace", replace }, { "oddities", oddities },
};

int main(int argc, char **argv)
{
	if (pipe(channel))
		return 1;
	for (int word = 1; word < argc; word++)
		for (size_t i = 0; i < sizeof(scenes) / sizeof(scenes[0]); i++)
			if (strcmp(argv[word], scenes[i].name) == 0)
				scenes[i].play();
	return 0;
}
