/*
 * Reaches leaf() by the route that the first argument names, through frames of many shapes. With a
 * second argument, leaf() spins for that many milliseconds of CPU time.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "traced.h"

#ifdef LIBRARY
void relay(void (*callback)(void));

void relay(void (*callback)(void))
{
	volatile char room[200] = { 0 };

	callback();
	room[1] = room[0];
}
#else
static long spin_ms;

TRACED void leaf(void)
{
	for (clock_t end = clock() + spin_ms * 1000; clock() < end;)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

TRACED int compare(const void *a, const void *b)
{
	leaf();
	return *(const int *)a - *(const int *)b;
}

TRACED void sort(void)
{
	int numbers[] = { 2, 1 };

	qsort(numbers, 2, sizeof(*numbers), compare);
}

TRACED void large(void)
{
	char room[20000];

	sort();
	__asm__ volatile("" : : "r"(room) : "memory");
}

TRACED void aligned(int size)
{
	_Alignas(256) char room[256];
	char *more = alloca(size);

	large();
	__asm__ volatile("" : : "r"(room), "r"(more) : "memory");
}

TRACED void handler(int number)
{
	(void)number;
	sort();
	KEEP();
}

TRACED void *worker(void *unused)
{
	sort();
	KEEP();
	return unused;
}

TRACED void dive(int levels)
{
	if (levels)
		dive(levels - 1);
	else
		leaf();
	KEEP();
}

TRACED __attribute__((noreturn)) void give_up(void)
{
	leaf();
	_exit(0);
}

TRACED void doomed(void)
{
	give_up();
}

/* Has no unwind entry, and leaves nonsense in the frame pointer. */
void opaque(void (*callback)(void));
__asm__(".text\n.globl opaque\n.type opaque, @function\nopaque:\n"
	"push %rbp\nmov $8, %ebp\ncall *%rdi\npop %rbp\nret\n.size opaque, . - opaque");

TRACED void generate(void)
{
	/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[40];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	fprintf(map, "%jx %zx compiled\n", (uintmax_t)(uintptr_t)page, sizeof(code));
	fclose(map);
	printf("%s\n", path);
	fflush(stdout);
	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(sort);
	KEEP();
}

TRACED void load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	((void (*)(void (*)(void)))dlsym(library, "relay"))(leaf);
	dlclose(library);
	KEEP();
}

int main(int argc, char **argv)
{
	const char *route = argv[1];
	pthread_t thread;

	spin_ms = argc > 2 ? atol(argv[2]) : 0;
	signal(SIGUSR1, handler);
	if (!strcmp(route, "sort"))
		aligned(argc * 16);
	else if (!strcmp(route, "signal"))
		raise(SIGUSR1);
	else if (!strcmp(route, "thread") && !pthread_create(&thread, NULL, worker, NULL))
		pthread_join(thread, NULL);
	else if (!strcmp(route, "doomed"))
		doomed();
	else if (!strcmp(route, "opaque"))
		opaque(leaf);
	else if (!strcmp(route, "generate"))
		generate();
	else if (!strcmp(route, "load"))
		for (int i = 0; i < 2; i++)
			load(i ? "./two.so" : "./one.so");
	else if (atoi(route))
		dive(atoi(route));
	return 0;
}
#endif
