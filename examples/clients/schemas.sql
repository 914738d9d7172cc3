-- Schema tools take all that is in "public" for theirs, so idgen and the partitions get schemas of their own.
CREATE SCHEMA IF NOT EXISTS idgen;
CREATE SCHEMA IF NOT EXISTS partitions;

-- For the portable edition, SET search_path = idgen and run its file instead.
CREATE EXTENSION IF NOT EXISTS idgen SCHEMA idgen;
