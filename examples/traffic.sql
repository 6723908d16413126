-- Live writes for the shop: pgbench --no-vacuum --rate=50 --time=60 --file=traffic.sql
\set customer random(1, 5000)
\set paid random(1, 100000)
\set cancelled random(1, 100000)
BEGIN;
INSERT INTO page_views (customer_id, details) VALUES (:customer, '{"path": "/checkout"}');
INSERT INTO orders (customer_id, total) VALUES (:customer, random() * 200);
UPDATE orders SET status = 'paid' WHERE id = :paid;
DELETE FROM orders WHERE id = :cancelled AND id % 5 = 0;
COMMIT;
