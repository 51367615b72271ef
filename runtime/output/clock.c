/* Times as local wall-clock text. */
#include "output/internal.h"

enum {
	MAX_TIME_TEXT = 1 << 20,
};

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* The clocks cannot be read at once. Of a few tries, the quickest was not interrupted. */
int64_t clock_boot_time(void)
{
	int64_t best = 0, shortest = INT64_MAX;

	for (int i = 0; i < 3; i++) {
		int64_t before = now(CLOCK_REALTIME), boot = now(CLOCK_BOOTTIME);
		int64_t gap = now(CLOCK_REALTIME) - before;

		if (gap < shortest) {
			shortest = gap;
			best = before + gap / 2 - boot;
		}
	}
	return best;
}

static void put_fraction(struct strbuf *out, uint32_t ns, size_t digits)
{
	char all[9];

	for (size_t i = sizeof(all); i; ns /= 10)
		all[--i] = (char)('0' + ns % 10);
	strbuf_add(out, all, digits);
}

static void fill_fractions(struct strbuf *out, const char *format, uint32_t ns)
{
	while (*format) {
		size_t len = format[0] == '%' && format[1] ? 2 : 1;

		if (len == 2 && strchr("lfk", format[1]))
			put_fraction(out, ns, format[1] == 'l' ? 3 : format[1] == 'f' ? 6 : 9);
		else
			strbuf_add(out, format, len);
		format += len;
	}
}

void clock_format(struct printer *printer, struct strbuf *out, const char *format, int64_t time)
{
	int64_t ns = (time % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
	time_t second = time / NS_PER_SECOND - (time % NS_PER_SECOND < 0);
	struct strbuf filled = { 0 };
	size_t len = 0;

	if (second != printer->second || !printer->local.tm_mday) {
		localtime_r(&second, &printer->local);
		printer->second = second;
	}
	/* strftime() returns 0 both for no text and for no room, so it always gets some text. */
	strbuf_putc(&filled, ' ');
	fill_fractions(&filled, format, ns);
	for (size_t room = 128; !len && room <= MAX_TIME_TEXT; room *= 2)
		len = strftime(strbuf_reserve(out, room), room, strbuf_text(&filled),
			       &printer->local);
	if (len) {
		memmove(out->data + out->len, out->data + out->len + 1, len - 1);
		out->len += len - 1;
	}
	strbuf_free(&filled);
}
