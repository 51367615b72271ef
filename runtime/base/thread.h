/* Helper threads. */
#pragma once

#include <pthread.h>

/* The thread takes no signals, which all go to the main one. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
