/* `etr --complete WORD... CURRENT`, which the files of completion/ ask what may come next. */
#pragma once

/*
 * Prints a line for each word that could replace the last of @words, with its help after a tab.
 * A line `:files`, `:folders`, `:commands`, `:users` or `:pids` asks the shell to add its own.
 */
void complete_words(char **words, int count);
