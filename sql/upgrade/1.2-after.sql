-- From 1.1, in both editions: what needs the script of 1.2 to have run

\ir open-partitions.sql
