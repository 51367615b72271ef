/*
 * Functions with awkward names. With an argument, it calls them once for each line of its input,
 * and echoes the line.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

volatile long sink;

KEEP void work(long n)
{
	sink = n;
}

void labour(long n) __attribute__((alias("work")));

/* The symbols that gcc gives a clone and a split-off part, and that rustc gives two methods. */
void lookup(long n) __asm__("lookup.isra.0");
void parse_rest(void) __asm__("parse.part.0");
void rust_legacy(void) __asm__("_ZN4shop4Cart3add17h0123456789abcdefE");
void rust_v0(void) __asm__("_RNvMCs1234_4shopNtB2_4Cart5total");

KEEP void lookup(long n)
{
	sink = n + 1;
}

KEEP void parse_rest(void)
{
	sink = 2;
}

KEEP void parse(void)
{
	parse_rest();
}

KEEP void rust_legacy(void)
{
	sink = 3;
}

KEEP void rust_v0(void)
{
	sink = 4;
}

/* Its second instruction is at offset 5, where the argument has become 77. */
long stepwise(long n);
__asm__(".text\n"
	".type stepwise, @function\n"
	"stepwise: .cfi_startproc\n"
	"mov $77, %edi\n"
	"mov %rdi, %rax\n"
	"ret\n"
	".cfi_endproc\n"
	".size stepwise, . - stepwise");

static void *idle(void *unused)
{
	return unused;
}

static void call_all(void)
{
	void *(*volatile find)(const void *, int, size_t) = memchr;
	static const char haystack[4321];
	pthread_t thread;

	work(1);
	labour(2);
	lookup(5);
	parse();
	rust_legacy();
	rust_v0();
	sink = stepwise(1);
	for (int i = 0; i < 3; i++)
		find(haystack, 'x', sizeof(haystack));
	pthread_create(&thread, NULL, idle, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	char line[8];

	(void)argv;
	if (argc == 1)
		call_all();
	while (argc > 1 && fgets(line, sizeof(line), stdin)) {
		call_all();
		fputs(line, stdout);
		fflush(stdout);
	}
	return 0;
}
