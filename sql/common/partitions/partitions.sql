\ir create.sql
