/* Functions whose arguments and results are worth reading through DWARF. */
#include <stdbool.h>
#include <stdint.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

enum method {
	GET,
	PUT = 7,
};

typedef struct {
	short x, y;
} point;

struct request {
	int id;
	char name[8];
	const char *path;
	enum method method;
	unsigned int urgent : 1;
	int offset : 5;
	union {
		long number;
		uint8_t bytes[8];
	};
	point corners[2];
	struct request *next;
};

struct big {
	long words[3];
};

struct two {
	long first, second;
};

volatile long sink;

KEEP int handle(const struct request *request, int8_t level, bool last)
{
	sink = request->id + level + last;
	return -7;
}

KEEP long many(int a, double ratio, long b, point where, struct two both, unsigned short c,
	       struct big big, int d, long e)
{
	return a + (long)ratio + b + where.y + both.second + c + big.words[2] + d + e;
}

KEEP struct big make_big(int seed)
{
	return (struct big){ { seed, seed, seed } };
}

KEEP struct request *following(struct request *request)
{
	return request->next;
}

KEEP void count_down(int from, long step)
{
	for (int i = from; i > 0; i--)
		sink += step * from; /* in the loop */
	/* no code here */
	sink = from + step;
}

int main(void)
{
	struct request second = { .id = 2 };
	struct request first = { 1,	 "first", "/index",   PUT,
				 1,	 -3,	  { 0x0201 }, { { 1, 2 }, { 3, -4 } },
				 &second };

	handle(&first, -2, true);
	sink = many(-1, 0.5, 2, (point){ 3, 4 }, (struct two){ 5, 6 }, 65535,
		    (struct big){ { 7, 8, 9 } }, -10, 11);
	sink = make_big(42).words[0];
	sink = following(&first)->id;
	count_down(5, -3);
	return 0;
}
