-- One row, committed at once.
WITH event AS (INSERT INTO events DEFAULT VALUES) INSERT INTO ledger (events) VALUES (1);
