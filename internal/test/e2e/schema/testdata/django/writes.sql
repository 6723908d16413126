-- An application that writes to every table, whatever its columns are at the moment.
CREATE SCHEMA app;
CREATE SEQUENCE app.serial START 1000;

-- app.value returns SQL for a new value of a column.
CREATE FUNCTION app.value(a pg_attribute) RETURNS text LANGUAGE sql AS $$
SELECT coalesce(
	(SELECT format('(SELECT %I FROM %s ORDER BY random() LIMIT 1)', target.attname, confrelid::regclass)
		FROM pg_constraint JOIN pg_attribute target ON target.attrelid = confrelid AND target.attnum = confkey[1]
		WHERE conrelid = a.attrelid AND conkey = ARRAY[a.attnum] AND contype = 'f' LIMIT 1),
	CASE
		WHEN a.atttypid = 'bool'::regtype THEN 'random() < 0.5'
		WHEN a.atttypid = 'inet'::regtype THEN $v$ '192.0.2.1' $v$
		WHEN a.atttypid = 'uuid'::regtype THEN 'gen_random_uuid()'
		WHEN a.atttypid = 'jsonb'::regtype THEN $v$ jsonb_build_object('n', nextval('app.serial')) $v$
		WHEN a.atttypid = 'numeric'::regtype THEN 'random() * 9'
		WHEN a.atttypid = 'int2'::regtype THEN 'random() * 30000'
		-- A text is now and then large enough for TOAST. The long ones are valid JSON, as some turn into jsonb.
		WHEN a.atttypid = 'text'::regtype THEN
			$v$ (SELECT to_json(string_agg(md5(random()::text), '')) FROM generate_series(1, CASE WHEN random() < 0.1 THEN 200 ELSE 1 END)) $v$
		WHEN typcategory = 'S' AND a.atttypmod > 255 THEN 'to_json(md5(random()::text))'
		WHEN typcategory = 'S' THEN 'md5(random()::text)'
		WHEN typcategory = 'D' THEN 'clock_timestamp()'
		ELSE $v$ nextval('app.serial') $v$
	END)
FROM pg_type WHERE oid = a.atttypid
$$;

-- app.write inserts, updates or deletes a row. It gives up if a constraint or a migration is in the way.
CREATE FUNCTION app.write(t regclass, action text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
	names text;
	vals text;
	one_row text := format('ctid = (SELECT ctid FROM %s ORDER BY random() LIMIT 1)', t);
BEGIN
	-- A data migration expects the rows that it has read to stay, so a delete waits for it.
	EXECUTE format('LOCK %s IN %s EXCLUSIVE MODE', t, CASE action WHEN 'delete' THEN 'ACCESS' ELSE 'ROW' END);
	SELECT string_agg(quote_ident(attname), ', '), string_agg(format('(%s)::%s', app.value(a), format_type(atttypid, atttypmod)), ', ')
	INTO names, vals FROM pg_attribute a
	WHERE attrelid = t AND attnum > 0 AND NOT attisdropped AND attidentity = '' AND (action = 'insert' OR random() < 0.4);
	SET CONSTRAINTS ALL IMMEDIATE;
	EXECUTE CASE action
		WHEN 'insert' THEN format('INSERT INTO %s (%s) VALUES (%s)', t, names, vals)
		WHEN 'update' THEN format('UPDATE %s SET (%s) = ROW(%s) WHERE %s', t, names, vals, one_row)
		ELSE format('DELETE FROM %s WHERE %s', t, one_row)
	END;
EXCEPTION WHEN integrity_constraint_violation OR lock_not_available OR syntax_error_or_access_rule_violation THEN
END
$$;

-- migrate.py lists here the migrations that fail unless a table is empty.
CREATE TABLE app.empty_until (relname text, app text, name text);

-- app.tables returns the tables that may be written. Django keeps its own books in three others.
CREATE FUNCTION app.tables() RETURNS SETOF regclass LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT oid::regclass FROM pg_class
	WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
		AND relname NOT IN ('django_migrations', 'django_content_type', 'auth_permission')
		AND relname NOT IN (SELECT relname FROM app.empty_until WHERE (app, name) NOT IN (SELECT app, name FROM django_migrations))
	ORDER BY oid;
EXCEPTION WHEN undefined_table THEN
END
$$;
