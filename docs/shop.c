/*
 * The tutorial's program: `shop N` serves N orders, and every fiftieth is slow.
 *
 *     gcc -O0 -g -o shop shop.c
 */
#include <stdlib.h>
#include <unistd.h>

struct order {
	int id;
	const char *item;
};

static const char *const items[] = { "tea", "tea", "jam", "tea", "oats" };

static void restock(void)
{
	usleep(300 * 1000);
}

static int find_item(const struct order *order)
{
	if (order->id % 50 == 0)
		restock();
	return order->item[0];
}

static int add_tax(int price)
{
	for (volatile int round = 0; round < 200000; round++)
		continue;
	return price + price / 5;
}

static int serve(const struct order *order)
{
	return add_tax(find_item(order));
}

int main(int argc, char **argv)
{
	long orders = argc > 1 ? strtol(argv[1], NULL, 10) : 100, takings = 0;

	for (int id = 1; id <= orders; id++)
		takings += serve(&(struct order){ id, items[id % 5] });
	return takings <= 0;
}
