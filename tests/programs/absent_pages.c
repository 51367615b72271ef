/*
 * Passes peek() a second string that is not in memory yet.
 *
 * `absent_pages FILE` maps FILE and never touches it. `absent_pages` alone holds the page back with
 * userfaultfd: while a probe sleeps on it, another thread calls peek() on the same CPU.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	PAGE = 4096,
};

static char sleeper[901], intruder[901];
static int faults;

__attribute__((noinline, noipa)) void peek(const char *present, const char *absent)
{
	__asm__ volatile("" : : "r"(present), "r"(absent) : "memory");
}

static void *intrude(void *page)
{
	static char late[PAGE] __attribute__((aligned(PAGE))) = "late";
	struct uffdio_copy copy = { .dst = (__u64)page, .src = (__u64)late, .len = PAGE };
	struct uffd_msg fault;

	if (read(faults, &fault, sizeof(fault)) != sizeof(fault))
		err(1, "read");
	peek(intruder, "prompt");
	if (ioctl(faults, UFFDIO_COPY, &copy))
		err(1, "UFFDIO_COPY");
	return NULL;
}

static void hold_back(void *page)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range = { (__u64)page, PAGE },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	pthread_t thread;
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(sched_getcpu(), &cpu);
	if (sched_setaffinity(0, sizeof(cpu), &cpu))
		err(1, "sched_setaffinity");
	faults = (int)syscall(SYS_userfaultfd, 0);
	if (faults < 0 || ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &range))
		err(1, "no userfaultfd");
	if (pthread_create(&thread, NULL, intrude, page))
		errx(1, "pthread_create");
}

int main(int argc, char **argv)
{
	int fd = argc > 1 ? open(argv[1], O_RDONLY) : -1;
	char *page =
		mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | (argc > 1 ? 0 : MAP_ANONYMOUS), fd, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	memset(sleeper, 's', sizeof(sleeper) - 1);
	memset(intruder, 'i', sizeof(intruder) - 1);
	if (argc == 1)
		hold_back(page);
	peek(sleeper, page);
	return 0;
}
