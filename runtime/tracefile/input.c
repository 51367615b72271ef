/* A window on the bytes of a file. zlib passes a plain file through. */
#include "tracefile/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/log.h"
#include "base/sink.h"
#include "base/text.h"

enum {
	STEP = 128 * 1024,
	MAX_WINDOW_MIB = 256,
};

static int open_spool(const char *folder)
{
	char *path = xformat("%s/etr-XXXXXX", folder);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	free(path);
	return fd;
}

/* A pipe cannot be read twice, so it is copied. Returns the copy's descriptor, or -1. */
static int spool(struct input *input, int from)
{
	const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
	struct sink copy = { .fd = open_spool(folder) };
	int err = -EFBIG;

	if (copy.fd < 0)
		copy.error = -errno;
	while (err == -EFBIG && !copy.error) {
		err = strbuf_read_fd(&copy.buf, from, STEP);
		sink_flush(&copy);
	}
	strbuf_free(&copy.buf);
	input->size = copy.total;
	if (copy.error)
		log_error("cannot keep a copy of %s in %s: %s", input->name, folder,
			  strerror(-copy.error));
	else if (err)
		log_error("cannot read %s: %s", input->name, strerror(-err));
	else if (lseek(copy.fd, 0, SEEK_SET) == 0)
		return copy.fd;
	if (copy.fd >= 0)
		close(copy.fd);
	return -1;
}

bool input_open(struct input *input, const char *path)
{
	bool is_stdin = text_is(path, "-");
	int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat file;

	*input = (struct input){ .name = is_stdin ? "standard input" : path };
	if (fd < 0) {
		log_error("cannot read %s: %s", input->name, strerror(errno));
		return false;
	}
	if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
		input->size = file.st_size;
	} else {
		int copy = spool(input, fd);

		close(fd);
		if ((fd = copy) < 0)
			return false;
	}
	input->file = gzdopen(fd, "r");
	if (!input->file) {
		log_error("cannot read %s: %s", input->name, strerror(ENOMEM));
		close(fd);
	}
	return input->file;
}

bool input_slide(struct input *input, size_t used)
{
	struct strbuf *window = &input->window;
	size_t kept = window->len - used, wanted = MAX(kept, STEP);
	int got, status;

	if (kept >= (size_t)MAX_WINDOW_MIB << 20) {
		log_error("%s: the value at byte %" PRIu64 " is over %d MiB long", input->name,
			  input->passed + used, MAX_WINDOW_MIB);
		return false;
	}
	if (kept)
		memmove(window->data, window->data + used, kept);
	window->len = kept;
	input->passed += used;
	got = gzread(input->file, strbuf_reserve(window, wanted), wanted);
	window->len += MAX(got, 0);
	memset(strbuf_reserve(window, sizeof(uint64_t)), 0, sizeof(uint64_t));
	input->has_ended = got < (int)wanted;
	gzerror(input->file, &status);
	input->is_cut = status == Z_BUF_ERROR;
	if (status == Z_OK || input->is_cut)
		return true;
	log_error("cannot read %s at byte %" PRIu64 ": %s", input->name, input_progress(input),
		  status == Z_ERRNO ? strerror(errno) : "the gzip data is damaged");
	return false;
}

void input_rewind(struct input *input)
{
	gzrewind(input->file);
	input->window.len = 0;
	input->passed = 0;
	input->has_ended = input->is_cut = false;
}

uint64_t input_progress(const struct input *input)
{
	return MAX(gzoffset(input->file), 0);
}

/* Lines are counted only now, so that a sound file does not pay for it. */
void input_report(struct input *input, const char *at, const char *cause)
{
	uint64_t left = input->passed + (at - input->window.data), line = 1, column = 1;

	input_rewind(input);
	while (left && !input->has_ended && input_slide(input, input->window.len)) {
		for (size_t i = 0; left && i < input->window.len; i++, left--) {
			line += input->window.data[i] == '\n';
			column = input->window.data[i] == '\n' ? 1 : column + 1;
		}
	}
	log_error("%s:%" PRIu64 ":%" PRIu64 ": %s", input->name, line, column, cause);
}

void input_close(struct input *input)
{
	if (input->file)
		gzclose(input->file);
	strbuf_free(&input->window);
	input->file = NULL;
}
