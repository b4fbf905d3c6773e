"""Where calls run: in threads, in other processes or on a cluster. They know nothing of studies."""
