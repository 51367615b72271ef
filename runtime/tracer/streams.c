/* Routes the results, and looks after the file of -o. */
#include "tracer/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

/* As with `-o /dev/stdout`. One /dev/null or terminal for both is no sign of that. */
static bool is_stdout(const char *path)
{
	struct stat named, standard;

	return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
	       named.st_dev == standard.st_dev && named.st_ino == standard.st_ino &&
	       !S_ISCHR(named.st_mode);
}

static int open_file(struct streams *streams, const char *path)
{
	int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;

	streams->file = open(path, flags | O_EXCL, 0666);
	streams->created = streams->file >= 0;
	if (streams->file < 0 && errno == EEXIST)
		streams->file = open(path, flags, 0666);
	if (streams->file < 0) {
		int err = -errno;

		log_error("cannot write to %s: %s", path, strerror(-err));
		return err;
	}
	streams->path = path;
	return 0;
}

int streams_open(struct streams *streams, const char *path, bool has_view)
{
	int result, err;

	*streams = (struct streams){ .trace.fd = -1, .text.fd = -1, .file = -1 };
	if (path && !is_stdout(path) && (err = open_file(streams, path)))
		return err;
	result = streams->path ? streams->file : STDOUT_FILENO;
	if (!has_view) {
		streams->text.fd = result;
		return 0;
	}
	streams->trace.fd = result;
	streams->trace_on_stdout = !streams->path;
	streams->text.fd = streams->path ? STDOUT_FILENO : STDERR_FILENO;
	return 0;
}

static struct sink *result_sink(struct streams *streams)
{
	return streams->trace.fd >= 0 ? &streams->trace : &streams->text;
}

void streams_begin(struct streams *streams)
{
	struct stat file;

	streams->begun = true;
	if (streams->path && fstat(streams->file, &file) == 0 && S_ISREG(file.st_mode) &&
	    file.st_size && ftruncate(streams->file, 0) < 0)
		result_sink(streams)->error = -errno;
}

void streams_flush(struct streams *streams)
{
	sink_flush(&streams->text);
	sink_flush(&streams->trace);
}

int streams_pipe(struct streams *streams)
{
	int fd = result_sink(streams)->fd;
	struct stat file;

	return fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode) ? fd : -1;
}

static int report(const struct streams *streams, const struct sink *sink)
{
	const char *name = sink->fd == STDOUT_FILENO ? "standard output" : "standard error";

	if (!sink->error || sink->error == -EPIPE)
		return 0;
	log_error("cannot write to %s: %s", sink->fd == streams->file ? streams->path : name,
		  strerror(-sink->error));
	return sink->error;
}

int streams_close(struct streams *streams)
{
	int err = 0;

	if (streams->begun) {
		streams_flush(streams);
		err = report(streams, &streams->trace);
		if (!err)
			err = report(streams, &streams->text);
	}
	if (streams->path && close(streams->file) < 0 && !err) {
		err = -errno;
		log_error("cannot write to %s: %s", streams->path, strerror(-err));
	}
	if (streams->path && streams->created && !streams->begun)
		unlink(streams->path);
	strbuf_free(&streams->trace.buf);
	strbuf_free(&streams->text.buf);
	*streams = (struct streams){ 0 };
	return err;
}
