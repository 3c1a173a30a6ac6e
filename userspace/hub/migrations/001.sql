-- What the nodes have said, and what the hub has concluded. docs/hub.md describes the views at the end, which
-- keep their columns in later releases. The tables may change.

-- One row for each time that a node has booted. Its times are the hub's.
create table boots (
  host text,
  boot text,
  first_seen timestamptz not null,
  last_seen timestamptz not null,
  beat interval not null,
  stopped boolean not null,  -- its uplink has said that it is stopping
  lost_events bigint,  -- null if no agent answers the uplink
  last_loss timestamptz,
  had_agent boolean not null,
  primary key (host, boot)
) with (fillfactor = 50);

-- The part of a job that a node has held. With its uid, the key is the same on all the job's nodes.
create table holdings (
  host text,
  agent text,  -- one run of the node's agent
  serial bigint,
  version bigint not null,
  boot text not null,
  uid bigint not null,
  key text not null,
  names text[] not null,  -- by which users know the job
  ranks int[] not null,
  started timestamptz not null,
  ended timestamptz,
  primary key (host, agent, serial)
);
create index on holdings (key, started);
create index on holdings (host) where ended is null;
create index on holdings using gin (names);

-- One failed job, or one snapshot that a user has asked for.
create table failures (
  id bigint generated always as identity primary key,
  uid bigint not null,
  time timestamptz not null,  -- of its first incident
  started timestamptz not null,  -- the process of that incident did
  received timestamptz not null default now(),
  is_listed boolean not null default true,  -- false for a snapshot, and if the job turned out to be sound
  settled boolean not null default false,  -- every node has answered, or has been given up on
  announced boolean not null default false,
  root boolean,
  node_hours float8 not null default 0,
  changes int not null default 0,
  revision int not null default 0,
  due timestamptz default now(),  -- when it should next be judged
  snapshot_seconds float8,
  signature text,
  blame text,
  action text,
  blamed_host text,
  blamed_gpu text,
  user_name text,
  key text,
  job text,
  host text,
  rank int,
  pid int,
  kind text,
  cause text,
  confidence text,
  summary text,
  names text[] not null,
  hosts text[] not null
);
create index on failures (time, id);
create index on failures (key, time);
create index on failures (uid, time);
create index on failures (user_name, time);
create index on failures (cause, time);
create index on failures (signature, time) include (node_hours, uid) where is_listed and settled;
create index on failures (time) include (blamed_host, blamed_gpu, uid, signature, cause)
  where blamed_host is not null and is_listed and settled;
create index on failures (due) where due is not null;
create index on failures using gin (names);
create index on failures using gin (hosts);

create table incidents (
  host text,
  signature text,
  time timestamptz,
  pid int,
  failure bigint not null references failures on delete cascade,
  kind text not null,
  primary key (host, signature, time, pid)
);
create index on incidents (failure);

-- The hub's requests for evidence.
create table requests (
  failure bigint references failures on delete cascade,
  host text,
  sent timestamptz not null default now(),
  answered boolean not null default false,
  trouble text,
  primary key (failure, host)
);

create table recordings (
  id bigint generated always as identity primary key,
  failure bigint not null references failures on delete cascade,
  host text not null,
  kind text not null check (kind in ('incident', 'evidence', 'silence')),
  name text not null,
  parts int not null check (parts between 1 and 128),
  missing int not null,
  size bigint not null default 0,
  unique (failure, host, name)
);
create index on recordings (host) where kind = 'silence';

create table recording_parts (
  recording bigint references recordings on delete cascade,
  part int,
  bytes bytea not null,
  primary key (recording, part)
);
alter table recording_parts alter bytes set storage external;

create table verdicts (
  failure bigint primary key references failures on delete cascade,
  offered jsonb not null,  -- the recordings that there were
  used jsonb not null,  -- and those of them that the report is of
  report text not null,
  notes jsonb not null
);

create function texts(list jsonb) returns text[] language sql immutable
return array(select jsonb_array_elements_text(list));

create function time_in(seconds jsonb) returns timestamptz language sql immutable
return to_timestamp((seconds #>> '{}')::float8);

-- A failure that has a verdict waits a moment for other latecomers.
create function reconsider(failure bigint) returns void language sql begin atomic
  update failures set changes = changes + 1, due = least(due, now() + case when settled then interval '1 s' else '0' end)
  where id = failure;
end;

create function take_beats(beats jsonb) returns void language sql begin atomic
  -- A node that was taken for dead has come back.
  select reconsider(r.failure) from recordings r
  where r.kind = 'silence' and r.host in (
    select b ->> 'host' from jsonb_array_elements(beats) b
    where not exists (
      select from boots where (host, boot) = (b ->> 'host', b ->> 'boot') and last_seen + 3 * beat > time_in(b -> 'time')));
  insert into boots
  select host, boot, time_in(time), time_in(time), make_interval(secs => beat), stopping, lost_events, null, lost_events is not null
  from jsonb_to_recordset(beats) as b(host text, boot text, time jsonb, beat float8, stopping boolean, lost_events bigint)
  on conflict (host, boot) do update set
    last_seen = excluded.last_seen, beat = excluded.beat, stopped = excluded.stopped, lost_events = excluded.lost_events,
    last_loss = case when excluded.lost_events > coalesce(boots.lost_events, 0) then excluded.last_seen else boots.last_loss end,
    had_agent = boots.had_agent or excluded.had_agent;
end;

create function take_holdings(node text, message jsonb) returns void language sql begin atomic
  -- A new agent tells anew of what is still running. Its name is the time at which it began.
  update holdings set ended = now()
  where host = node and ended is null and boot = message ->> 'boot' and agent < message ->> 'agent';
  insert into holdings
  select node, message ->> 'agent', serial, version, message ->> 'boot', uid, key, texts(names), texts(ranks)::int[],
         time_in(started), time_in(ended)
  from jsonb_to_recordset(message -> 'holdings')
    as h(serial bigint, version bigint, uid bigint, key text, names jsonb, ranks jsonb, started jsonb, ended jsonb)
  on conflict (host, agent, serial) do update set
    version = excluded.version, names = excluded.names, ranks = excluded.ranks, ended = excluded.ended
  where excluded.version > holdings.version;
  select reconsider(f.id)
  from jsonb_array_elements(message -> 'holdings') h join failures f on f.key = h ->> 'key'
  where f.uid = (h ->> 'uid')::bigint and f.time >= time_in(h -> 'started') - interval '2 s' and not node = any(f.hosts);
end;

create function take_part(owner bigint, node text, sort text, called text, message jsonb, data bytea) returns void
language plpgsql as $$
declare
  it recordings;
  place int := message ->> 'part';
begin
  insert into recordings (failure, host, kind, name, parts, missing)
  values (owner, node, sort, called, (message ->> 'parts')::int, (message ->> 'parts')::int) on conflict do nothing;
  select * into it from recordings where (failure, host, name) = (owner, node, called);
  if place not between 0 and it.parts - 1 or (select count(*) from recordings where (failure, host) = (owner, node)) > 256 then
    raise 'a recording has no such part, or a node has sent too many for one job';
  end if;
  insert into recording_parts values (it.id, place, data) on conflict do nothing;
  if found then
    update recordings set missing = missing - 1, size = size + length(data) where id = it.id;
    perform reconsider(owner);
  end if;
end $$;

create function take_incident(node text, message jsonb, data bytea, kept interval) returns void language plpgsql as $$
declare
  i jsonb := message -> 'incident';
  happened timestamptz := time_in(i -> 'time');
  began timestamptz := least(happened, time_in(i -> 'process_started'));
  owner bigint;
begin
  if happened > now() + interval '1 day' then raise 'an incident is dated in the future: set this node''s clock'; end if;
  if happened < now() - kept then return; end if;
  select failure into owner from incidents where (host, signature, time, pid) = (node, i ->> 'signature', happened, (i ->> 'pid')::int);
  if not found then
    -- Two incidents are of one failure if each process was there for the other's. So a job that runs again under the same
    -- name has a verdict of its own. Ranks may wait half an hour before they give up.
    select id into owner from failures
    where key = i ->> 'job_key' and uid = (i ->> 'uid')::bigint and is_listed
      and began <= time + interval '2 s' and started <= happened + interval '2 s'
      and time between happened - interval '1 hour' and happened + interval '1 hour'
    order by time desc limit 1;
    if not found then
      insert into failures (uid, user_name, key, job, names, hosts, time, started)
      values ((i ->> 'uid')::bigint, i ->> 'user', i ->> 'job_key', i -> 'names' ->> 0, '{}', '{}', happened, began)
      returning id into owner;
    end if;
    insert into incidents values (node, i ->> 'signature', happened, (i ->> 'pid')::int, owner, i ->> 'kind');
    -- The node's own word stands until there are recordings to join. A root comes first, and then the earliest.
    update failures set
      (host, rank, pid, kind, cause, confidence, summary, signature, blame, action, root, blamed_host, blamed_gpu) =
      (node, (i ->> 'rank')::int, (i ->> 'pid')::int, i ->> 'kind', i ->> 'finding', i ->> 'confidence', i ->> 'summary',
       i ->> 'signature', i ->> 'blame', i ->> 'action', (i ->> 'root')::boolean,
       -- A node can lay the blame on no node but itself.
       case when i ->> 'blamed_host' is not null then node end, i ->> 'blamed_gpu')
    where id = owner and revision = 0 and (host is null or
      ((i ->> 'root')::boolean is not true, (i ->> 'root')::boolean is false, happened) < (root is not true, root is false, time));
    update failures set
      time = least(time, happened), started = least(started, began),
      hosts = case when node = any(hosts) then hosts else hosts || node end,
      names = case when names @> texts(i -> 'names') then names else array(select distinct unnest(names || texts(i -> 'names'))) end
    where id = owner;
    perform reconsider(owner);
  end if;
  if (message ->> 'parts')::int > 0 then
    perform take_part(owner, node, 'incident', concat_ws('-', i ->> 'signature', i ->> 'pid', i ->> 'time'), message, data);
  end if;
end $$;

-- Takes one message of a node's, in one transaction. A repeat changes nothing.
create function take(node text, message jsonb, data bytea, kept interval) returns void language plpgsql as $$
declare
  asked bigint := (select failure from requests where (failure, host) = ((message ->> 'failure')::bigint, node) and not answered);
begin
  case message ->> 'type'
  when 'holdings' then
    perform take_holdings(node, message);
  when 'incident' then
    perform take_incident(node, message, data, kept);
  when 'evidence' then
    perform take_part(asked, node, 'evidence', message ->> 'name', message, data) where asked is not null;
  when 'gathered' then
    update requests set answered = true, trouble = nullif(message ->> 'trouble', '') where (failure, host) = (asked, node);
    perform reconsider(asked);
  else
    raise 'the hub does not know this kind of message';
  end case;
end $$;

-- Each node that held a part of the job when it failed, and what has come of it. `heard` is the time up to which the
-- heartbeats are in `boots`, and `listening` since when the hub could have had them.
create function nodes_of(failure bigint, heard timestamptz, listening timestamptz)
returns table (host text, ranks jsonb, state text, last_seen float8, beat float8, restarted boolean) language sql stable
begin atomic
  with held as (
    select h.*, b.last_seen, b.beat, b.stopped,
           exists (select from boots later where later.host = h.host and later.first_seen > b.last_seen) as restarted,
           greatest(b.last_seen, listening + interval '2 s') + 3 * b.beat < heard as is_quiet
    from failures f
      join holdings h on (h.key, h.uid) = (f.key, f.uid) and h.started <= f.time + interval '2 s'
      left join boots b on (b.host, b.boot) = (h.host, h.boot)
    -- A node that died in an earlier run has never said that its part ended.
    where f.id = nodes_of.failure and coalesce(h.ended, b.last_seen + 3 * b.beat, 'infinity') >= f.started
  ), sent as (
    select r.host, count(*) filter (where missing = 0) as whole from recordings r
    where r.failure = nodes_of.failure and kind = 'incident' group by r.host
  )
  select held.host, jsonb_path_query_array(jsonb_agg(held.ranks), '$[*][*]'),
         case when count(*) <= max(sent.whole) then 'recorded'
              when bool_or(restarted and ended is null and not stopped and held.ranks <> '{}') then 'silent'
              when bool_or(q.answered) then 'answered'
              when bool_or(is_quiet and ended is null and not stopped and held.ranks <> '{}') then 'silent'
              when bool_and(is_quiet or restarted) then 'gone'
              else 'awaited' end,
         date_part('epoch', max(held.last_seen)), date_part('epoch', max(held.beat)), bool_or(restarted)
  from held left join sent using (host) left join requests q on (q.failure, q.host) = (nodes_of.failure, held.host)
  group by held.host;
end;

-- `joined` is the sandbox's answer. Where it has no verdict, the node's own stands, unless all the recordings were read and
-- show that the job has not failed.
create function give_verdict(owner bigint, offer jsonb, joined jsonb, words text, nodes jsonb, is_complete boolean) returns void
language sql begin atomic
  insert into verdicts values (owner, offer, joined -> 'used', words, joined -> 'notes')
  on conflict (failure) do update set offered = excluded.offered, used = excluded.used, report = excluded.report, notes = excluded.notes;
  update failures f set
    (host, rank, pid, kind, cause, confidence, summary, signature, blame, action, root, blamed_host, blamed_gpu) =
    (v.host, v.rank, v.pid, v.kind, v.cause, v.confidence, v.summary, v.signature, v.blame, v.action, v.root, v.blamed_host, v.blamed_gpu)
  from jsonb_populate_record(null::failures, nullif(joined -> 'verdict', 'null')) v
  where f.id = owner and v.host is not null;
  update failures f set
    hosts = array(select distinct unnest(hosts || texts(nodes))),
    -- Each pod of a job has a name of its own.
    names = array(select unnest(names) union select unnest(h.names) from holdings h
                  where (h.key, h.uid) = (f.key, f.uid) and h.started <= f.time and coalesce(h.ended, 'infinity') >= f.started),
    is_listed = snapshot_seconds is null and (joined -> 'verdict' <> 'null' or not is_complete or
      (select count(*) from incidents where failure = owner) > (select count(*) from recordings where failure = owner and kind = 'incident')),
    settled = true, revision = revision + 1
  where id = owner;
  update failures set node_hours = cardinality(hosts) * date_part('epoch', time - started) / 3600 where id = owner;
end;

-- Removes what is older than `kept`. Then recordings may take three quarters of `room`, and the rest a quarter.
create function expire(kept interval, room bigint) returns void language sql begin atomic
  delete from failures where time < now() - kept;
  delete from failures where snapshot_seconds is not null and time between now() - interval '1 day' and now() - interval '10 min';
  -- A failure with its verdict and its incidents is reckoned at 4 KiB.
  delete from failures where id <= (select id from failures order by id desc offset room / 4 / 4096 limit 1);
  delete from recordings where failure <= (
    select max(failure) from (select failure, sum(size) over (order by failure desc) as total from recordings) sizes
    where total > room / 4 * 3);
  delete from holdings h where coalesce(ended, (select last_seen from boots b where (b.host, b.boot) = (h.host, h.boot))) < now() - kept;
  delete from boots where last_seen < now() - kept;
end;

create view failed_jobs as
select id, time::timestamptz(0) as time, job, coalesce(user_name, uid::text) as "user", uid, cardinality(hosts) as nodes, host, rank, pid, kind,
       cause, confidence, summary, case when settled then blame else 'unknown' end as blame,
       case when settled then action else 'unknown' end as action, root, blamed_host, blamed_gpu, signature,
       round(node_hours::numeric, 2) as node_hours, settled, revision
from failures where is_listed;

-- `plot` has the number of jobs in each thirtieth of the time.
create function causes_between(since timestamptz, until timestamptz, owner bigint default null)
returns table (signature text, cause text, summary text, blame text, jobs bigint, node_hours numeric,
               first_seen timestamptz, last_seen timestamptz, plot jsonb, latest bigint) language sql stable as $$
  with costliest as (
    select signature, count(*) as jobs, sum(node_hours) as node_hours
    from failures where is_listed and settled and time >= since and time < until and (owner is null or uid = owner)
    group by 1 order by 3 desc, 2 desc limit 100
  )
  select c.signature, latest.cause, latest.summary, latest.blame, c.jobs, round(c.node_hours::numeric, 2),
         (select min(time)::timestamptz(0) from failures f where f.signature = c.signature and is_listed and settled and (owner is null or uid = owner)),
         latest.time::timestamptz(0),
         (select jsonb_agg((
            select count(*) from failures f
            where f.signature = c.signature and is_listed and settled and (owner is null or uid = owner)
              and time >= since + (until - since) * n / 30 and time < since + (until - since) * (n + 1) / 30) order by n)
          from generate_series(0, 29) n),
         latest.id
  from costliest c, lateral (
    select * from failures f where f.signature = c.signature and is_listed and settled and time < until and (owner is null or uid = owner)
    order by time desc limit 1) latest
  order by c.node_hours desc, c.jobs desc
$$;

-- One user's jobs that fail in one way count once, so a crash loop raises no node. A node is reckoned to have run for
-- 100 hours more than it has, so that one failure does not put a new node at the top.
create function nodes_between(since timestamptz, until timestamptz, by_gpu boolean default false)
returns table (node text, gpu text, score numeric, users bigint, counted bigint, jobs bigint, job_hours numeric, causes text, last_seen timestamptz)
language sql stable as $$
  with counted as (
    select blamed_host, case when by_gpu then blamed_gpu end as gpu, uid, signature, count(*) as jobs, min(cause) as cause, max(time) as time
    from failures where blamed_host is not null and is_listed and settled and time >= since and time < until
      and (blamed_gpu is not null or not by_gpu)
    group by 1, 2, 3, 4
  ), blamed as (
    select blamed_host, gpu, count(distinct uid) as users, count(*) as counted, sum(jobs)::bigint as jobs,
           string_agg(distinct cause, ', ') as causes, max(time) as time
    from counted group by 1, 2 order by users desc, counted desc limit 200
  )
  select blamed_host, gpu, round((1000 * counted / (hours + 100))::numeric, 1), users, counted, jobs, round(hours::numeric, 1), causes, time::timestamptz(0)
  from blamed, lateral (
    select coalesce(sum(greatest(0, date_part('epoch', least(until, coalesce(ended, last_seen, started)) - greatest(since, started)))), 0) / 3600 as hours
    from holdings h left join boots b using (host, boot) where h.host = blamed_host) ran
  order by users > 1 desc, 3 desc, 1, 2
$$;

create view causes as select * from causes_between(now() - interval '28 days', now());
create view nodes as select * from nodes_between(now() - interval '28 days', now());
create view gpus as select * from nodes_between(now() - interval '28 days', now(), true);

create view agents as
select distinct on (host) host as node,
       case when stopped then 'stopped' when last_seen + 3 * beat + interval '2 s' < now() then 'silent'
            when lost_events is null and had_agent then 'no agent' when last_loss > now() - interval '1 hour' then 'losing events'
            else 'ok' end as state,
       last_seen::timestamptz(0) as last_seen, lost_events, last_loss::timestamptz(0) as last_loss
from boots order by host, boots.last_seen desc;
