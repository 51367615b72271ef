/* Calls a few functions with known values, for scripts to read. It prints nothing. */
#include <string.h>

#include "specimen.h"

#define PROBED __attribute__((noinline, noipa))

unsigned short version = 513;
unsigned long total = 1234567890123;

static struct specimen second = { .negative = -2, .name = "second" };
static struct specimen first = {
	.small = -5,
	.port = 0x901f,
	.negative = -70000,
	.big = 0xfedcba9876543210,
	.name = "first\0zz",
	.full = { 'f', 'u', 'l', 'l' },
	.text = "pointed at",
	.list = { 10, -20, 30, 40 },
	.same = { 10, -20, 30, 40 },
	.grid = { { 1, 2, 3 }, { 4, 5, 6 } },
	.point = { 3, -4 },
	.word = 0x04030201,
	.flag = 1,
	.delta = -3,
	.wide = 0xabcdef0123,
	.colour = BLUE,
	.next = &second,
	.ip4 = { 192, 0, 2, 7 },
	.ip6 = { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 },
	.mac = { 0x02, 0xab, 0, 0x0c, 0xde, 0xff },
};

PROBED int inspect(const struct specimen *specimen, const char *const *words)
{
	return words ? -7 : specimen->small;
}

PROBED long eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
	return a + b + c + d + e + f + g + h;
}

/* 900 a's, 900 b's, 2,000 c's, and 700 euro signs of three bytes each. */
PROBED void texts(const char *a, const char *b, const char *c, const char *euros)
{
	__asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(euros) : "memory");
}

PROBED int step(int i)
{
	return i * i;
}

int main(void)
{
	static const char *const words[] = { "one", "two words", "three", NULL };
	static char a[901], b[901], c[2001], euros[2101];

	memset(a, 'a', sizeof(a) - 1);
	memset(b, 'b', sizeof(b) - 1);
	memset(c, 'c', sizeof(c) - 1);
	for (size_t i = 0; i < sizeof(euros) - 1; i++)
		euros[i] = "\xe2\x82\xac"[i % 3];

	inspect(&first, words);
	eight(1, 2, 3, 4, 5, 6, 7, -8);
	texts(a, b, c, euros);
	for (int i = 0; i < 5; i++)
		step(i);
	return 0;
}
