/*
 * Known amounts of work for the kernel: `kernel_work JOB...`. While a job runs, and at no other
 * time, the thread is named `job`, so that a probe can leave out the program's start and end.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define WATCHED ((volatile long *)0x10000000)

extern char __executable_start[], edata[];

enum {
	PAGE = 4096,
	PAGES = 200,
	SERVER_PORT = 7400,
};

static void check(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void calls(void)
{
	char buffer[8];
	int ends[2];

	for (int i = 0; i < 7; i++)
		getppid();
	for (int i = 0; i < 5; i++)
		check(open("/no/such file", O_RDONLY | O_NONBLOCK) < 0, "open");
	for (int i = 0; i < 3; i++)
		check(read(-1, buffer, 1) < 0, "read");
	check(!pipe(ends), "pipe");
	for (int size = 1; size <= 4; size++)
		check(write(ends[1], "abcd", size) == size && read(ends[0], buffer, 8) == size,
		      "pipe");
	check(read(ends[1], buffer, 1) < 0, "read");
}

static void files(void)
{
	int fd = open("written", O_WRONLY | O_CREAT, 0600);
	struct timespec nap = { .tv_nsec = 3000000 };
	struct statfs fs;
	struct stat file;

	check(fd >= 0, "open");
	for (int i = 0; i < 6; i++)
		check(write(fd, "0123456789", 10) == 10, "write");
	check(!fsync(fd) && !fdatasync(fd) && !close(fd), "sync");
	check(!statfs(".", &fs) && syscall(SYS_stat, "absent", &file) < 0, "stat");
	check(!kill(getpid(), 0) && !setuid(getuid()), "ids");
	syscall(SYS_nanosleep, &nap, NULL);
}

static void odd(void)
{
	check(syscall(SYS_rename, "\"é\\\n\033\377", NULL) < 0, "rename");
	check(syscall(SYS_rename, "", "/no/such/folder/with/a/long/name") < 0, "rename");
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static int bound_socket(int port)
{
	struct sockaddr_in address = loopback(port);
	struct linger at_once = { .l_onoff = 1 };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	check(!bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	return fd;
}

/* Three connections, from the three ports after the server's. */
static void tcp(void)
{
	struct sockaddr_in address = loopback(SERVER_PORT);
	int server = bound_socket(SERVER_PORT);

	check(!listen(server, 5), "listen");
	for (int i = 1; i <= 3; i++) {
		int client = bound_socket(SERVER_PORT + i);

		check(!connect(client, (struct sockaddr *)&address, sizeof(address)), "connect");
		close(accept(server, NULL, NULL));
		close(client);
	}
	close(server);
}

static void faults(void)
{
	for (int i = 0; i < PAGES; i++)
		WATCHED[i * PAGE / sizeof(long)] = 1;
}

static void watch(void)
{
	for (long i = 1; i <= 9; i++)
		WATCHED[0] = i;
	for (int i = 0; i < 4; i++)
		WATCHED[1] = WATCHED[0];
}

__attribute__((noreturn)) static void spin(void)
{
	for (;;)
		WATCHED[0]++;
}

/* Holds three descriptors of one file and 800 of another, until standard input has a line. */
static void hold(void)
{
	for (int fd = 20; fd < 23; fd++)
		dup2(open("held", O_RDONLY | O_CREAT, 0600), fd);
	for (int fd = 100, many = open("many", O_RDONLY | O_CREAT, 0600); fd < 900; fd++)
		dup2(many, fd);
	for (int fd = 3; fd < 20; fd++)
		close(fd);
	puts("holding");
	fflush(stdout);
	getchar();
}

static void exec(void)
{
	execl("/bin/true", "true", "one", "two words", NULL);
	check(0, "exec");
}

static void run(void (*job)(void))
{
	prctl(PR_SET_NAME, "job");
	job();
	prctl(PR_SET_NAME, "kernel_work");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = {
		{ "calls", calls },   { "files", files }, { "tcp", tcp },
		{ "faults", faults }, { "watch", watch }, { "spin", spin },
		{ "hold", hold },     { "exec", exec },	  { "odd", odd },
	};

	check(mmap((void *)WATCHED, PAGES * PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == WATCHED,
	      "mmap");
	madvise((void *)WATCHED, PAGES * PAGE, MADV_NOHUGEPAGE);
	/* With the code and its strings resident, a job's page faults and reads are its own. */
	check(!mlock(__executable_start, edata - __executable_start), "mlock");
	for (int i = 1; i < argc; i++)
		for (size_t j = 0; j < sizeof(jobs) / sizeof(jobs[0]); j++)
			if (strcmp(argv[i], jobs[j].name) == 0)
				run(jobs[j].run);
	return 0;
}
