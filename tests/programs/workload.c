/* Known work for the bundled tools. It reads a command a line, and answers each when it is done. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "traced.h"

static volatile long sink;
static jmp_buf way_out;

static long must(long result)
{
	if (result < 0) {
		perror("workload");
		exit(99);
	}
	return result;
}

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	must(sched_setaffinity(0, sizeof(set), &set));
}

TRACED void take_nap(long ms)
{
	nanosleep(&(struct timespec){ .tv_nsec = ms * 1000000 }, NULL);
}

TRACED void burn(long ms)
{
	for (clock_t end = clock() + ms * 1000; clock() < end;)
		for (int i = 0; i < 1000000; i++)
			sink++;
}

static void *spin(void *unused)
{
	for (;;)
		sink++;
	return unused;
}

static void add_spinner(long cpu)
{
	cpu_set_t set;
	pthread_t thread;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	pthread_create(&thread, NULL, spin, NULL);
	pthread_setaffinity_np(thread, sizeof(set), &set);
	pthread_setname_np(thread, "spinner");
}

/* One fault, and one flush of the TLB. */
static void touch_page(long unused)
{
	static volatile char page[4096] __attribute__((aligned(4096)));

	page[0] = (char)unused;
	must(madvise((void *)page, sizeof(page), MADV_DONTNEED));
}

/* A counter can be read only on its own CPU. */
static void read_counter(long cpu)
{
	static int fd;
	struct perf_event_attr clock = { .size = sizeof(clock), .type = PERF_TYPE_SOFTWARE };
	long count;

	if (!fd)
		fd = (int)must(syscall(SYS_perf_event_open, &clock, -1, cpu, -1, 0));
	must(read(fd, &count, sizeof(count)));
}

static void ask_parent(long unused)
{
	sink = getppid() + unused;
}

static void close_nothing(long fd)
{
	close((int)fd);
}

/* The last name is in a page that has not been touched. */
static void open_files(long unused)
{
	struct open_how how = { .flags = O_WRONLY | O_APPEND };
	int fd = (int)must(syscall(SYS_creat, "made", 0600));

	must(write(fd, "made", 5));
	close(fd);
	close((int)syscall(SYS_open, "absent", O_RDONLY));
	close(open("made", O_RDWR | O_CREAT | O_EXCL, 0600));
	close((int)syscall(SYS_openat2, AT_FDCWD, "made", &how, sizeof(how)));
	fd = open("made", O_RDONLY);
	close(open(mmap(NULL, 5, PROT_READ, MAP_PRIVATE, fd, unused), O_RDONLY));
	close(fd);
}

/* Of the file, it writes @size + 30 bytes in 2 calls, and reads 100 + 50 in 2. */
static void move_bytes(long size)
{
	static char bytes[1 << 16];
	struct iovec parts[] = { { bytes, 10 }, { bytes, 20 } };
	int fd = (int)must(open("data", O_RDWR | O_CREAT | O_TRUNC, 0600)), ends[2];

	must(pipe(ends));
	must(write(fd, bytes, size));
	must(writev(fd, parts, 2));
	must(pread(fd, bytes, 100, 0));
	must(sendfile(ends[1], fd, &(off_t){ 0 }, 50));
	sink = read(-1, bytes, 1);
}

static void read_disk(long block)
{
	static char bytes[4096] __attribute__((aligned(4096)));
	int fd = (int)must(open("/dev/vda", O_RDONLY | O_DIRECT));

	must(pread(fd, bytes, sizeof(bytes), block * 4096));
	close(fd);
}

static void *exec_true(void *unused)
{
	execl("/bin/true", "true", "from a thread", NULL);
	return unused;
}

static void *outlive(void *leader)
{
	pthread_join(*(pthread_t *)leader, NULL);
	take_nap(20);
	exit(7);
}

/* 0: a thread execs. 1: a thread outlives the leader. 2: a signal ends three threads. */
static void end_child(long how)
{
	static pthread_t leader, thread;

	if (fork()) {
		wait(NULL);
		return;
	}
	leader = pthread_self();
	if (how == 2) {
		pthread_create(&thread, NULL, spin, NULL);
		pthread_create(&thread, NULL, spin, NULL);
		raise(SIGTERM);
	}
	pthread_create(&thread, NULL, how ? outlive : exec_true, &leader);
	if (!how)
		pause();
	syscall(SYS_exit, 0);
}

TRACED void span_begins(long where)
{
	sink = where;
}

TRACED void span_ends(long where)
{
	sink = -where;
}

static void span(long ms)
{
	span_begins(0x1000 + ms);
	burn(ms);
	span_ends(0x2000);
}

TRACED void leave(void)
{
	longjmp(way_out, 1);
}

TRACED void survive(long ms)
{
	take_nap(ms);
	if (!setjmp(way_out))
		leave();
}

static const struct {
	const char *name;
	void (*run)(long);
} commands[] = {
	{ "pin", pin },		 { "nap", take_nap },	     { "burn", burn },
	{ "spin", add_spinner }, { "touch", touch_page },    { "counter", read_counter },
	{ "ask", ask_parent },	 { "close", close_nothing }, { "open", open_files },
	{ "move", move_bytes },	 { "disk", read_disk },	     { "child", end_child },
	{ "span", span },	 { "survive", survive },
};

/* A line is `NAME TIMES ARGUMENT`. */
int main(void)
{
	char line[64] = "";

	while (must(write(STDOUT_FILENO, "\n", 1)) &&
	       read(STDIN_FILENO, line, sizeof(line) - 1) > 0) {
		char *rest = line;
		const char *name = strsep(&rest, " ");
		long times = strtol(rest, &rest, 10), argument = strtol(rest, NULL, 10);

		for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
			for (long n = 0; strcmp(name, commands[i].name) == 0 && n < times; n++)
				commands[i].run(argument);
	}
	return 0;
}
