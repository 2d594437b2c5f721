-- A made-up history.
CREATE TABLE public.tenspeed_deliveries (
    recipient text NOT NULL,
    branch text NOT NULL,
    event text NOT NULL,
    subjects text NOT NULL,
    recovery boolean NOT NULL,
    sent_at timestamp without time zone NOT NULL
);
CREATE TABLE public.tenspeed_events (
    id text NOT NULL,
    branch text NOT NULL,
    testbed text NOT NULL,
    tests text NOT NULL,
    seen_at timestamp without time zone NOT NULL
);
CREATE TABLE public.tenspeed_marks (
    event text NOT NULL,
    branch text NOT NULL,
    word text NOT NULL,
    tests text NOT NULL,
    note text,
    link text,
    marked_at timestamp without time zone NOT NULL
);
CREATE TABLE public.tenspeed_measurements (
    run_id integer NOT NULL,
    test text NOT NULL,
    metric text NOT NULL,
    unit text NOT NULL,
    samples text NOT NULL,
    higher_is_better boolean NOT NULL,
    value double precision,
    failure text
);
CREATE TABLE public.tenspeed_runs (
    id integer NOT NULL,
    origin text NOT NULL,
    samples integer NOT NULL,
    content text NOT NULL,
    testbed text NOT NULL,
    branch text NOT NULL,
    workload text NOT NULL,
    method text NOT NULL,
    commit_id text NOT NULL,
    measured_at timestamp without time zone NOT NULL,
    aside text,
    echo text,
    original bytea
);
CREATE VIEW public.tenspeed_results AS
 SELECT r.id AS run_id,
    r.measured_at,
    r.testbed,
    r.branch,
    r.workload,
    r.method,
    r.commit_id,
    m.test,
    m.metric,
    m.unit,
    m.higher_is_better,
    m.value,
    m.samples,
    m.failure
   FROM (public.tenspeed_runs r
     JOIN public.tenspeed_measurements m ON ((m.run_id = r.id)))
  WHERE (r.aside IS NULL);
CREATE SEQUENCE public.tenspeed_runs_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tenspeed_runs_id_seq OWNED BY public.tenspeed_runs.id;
CREATE TABLE public.tenspeed_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.tenspeed_runs ALTER COLUMN id SET DEFAULT nextval('public.tenspeed_runs_id_seq'::regclass);
INSERT INTO public.tenspeed_deliveries VALUES ('SLACK_WEBHOOK_URL', 'main', '0d4155fe', '[["slower","test_add","value","made/up","2026-12-21T19:31:44Z","902ba3cda1883801594b6e1b452790cc53948fda"]]', false, '2026-12-31 00:20:42.540182');
INSERT INTO public.tenspeed_deliveries VALUES ('SLACK_WEBHOOK_URL', 'main', '6e755811', '[["silent","","csv","made/up","2026-12-25T19:31:44Z","unknown"]]', false, '2026-12-31 00:20:42.540182');
INSERT INTO public.tenspeed_events VALUES ('0d4155fe', 'main', 'made/up', '["test_add"]', '2026-12-21 19:31:44');
INSERT INTO public.tenspeed_marks VALUES ('0d4155fe', 'main', 'acknowledged', '["test_add"]', 'Made up', NULL, '2026-12-31 00:20:45.483558');
INSERT INTO public.tenspeed_measurements VALUES (1, 'test_log', 'kernel_duration', 'ns', '[]', false, NULL, 'AssertionError: made up assert False');
INSERT INTO public.tenspeed_measurements VALUES (1, 'test_exp', 'kernel_duration', 'ns', '[1800.0,1800.0]', false, 1800, NULL);
INSERT INTO public.tenspeed_measurements VALUES (2, 'test_add', 'value', 'ns', '[1000.0]', false, 1000, NULL);
INSERT INTO public.tenspeed_measurements VALUES (3, 'test_add', 'value', 'ns', '[1001.0]', false, 1001, NULL);
INSERT INTO public.tenspeed_measurements VALUES (4, 'test_add', 'value', 'ns', '[1002.0]', false, 1002, NULL);
INSERT INTO public.tenspeed_measurements VALUES (5, 'test_add', 'value', 'ns', '[1000.0]', false, 1000, NULL);
INSERT INTO public.tenspeed_measurements VALUES (6, 'test_add', 'value', 'ns', '[1001.0]', false, 1001, NULL);
INSERT INTO public.tenspeed_measurements VALUES (7, 'test_add', 'value', 'ns', '[1002.0]', false, 1002, NULL);
INSERT INTO public.tenspeed_measurements VALUES (8, 'test_add', 'value', 'ns', '[1000.0]', false, 1000, NULL);
INSERT INTO public.tenspeed_measurements VALUES (9, 'test_add', 'value', 'ns', '[1501.0]', false, 1501, NULL);
INSERT INTO public.tenspeed_measurements VALUES (10, 'test_add', 'value', 'ns', '[1502.0]', false, 1502, NULL);
INSERT INTO public.tenspeed_measurements VALUES (11, 'test_add', 'value', 'ns', '[1500.0]', false, 1500, NULL);
INSERT INTO public.tenspeed_measurements VALUES (12, 'test_add', 'value', 'ns', '[1501.0]', false, 1501, NULL);
INSERT INTO public.tenspeed_measurements VALUES (13, 'test_add', 'value', 'ns', '[1502.0]', false, 1502, NULL);
INSERT INTO public.tenspeed_runs VALUES (1, '19bc0880566e975e4f93a9df', 2, 'dd4b5eea708e0ab3ed69f3c7', 'n150/small', 'main', '', 'batched', '9a79be611e0267e1d943da0737c6c51be67865a0', '2026-12-25 19:31:27.741585', NULL, '09c95ec6df260408e1c0dff5', '\x78017d534d6fdb300cbde75718baae11247fc4896f3b6cbf60b7a130188b498c599621c9fd40d1ff3e4a96d374ed7a4960527c7c7c7c7cd96419d3e8418107d6642ff41d23e0668b1a47df520629c37291efb632dfe6d52f79680ad9e435af4b59edab6f423442b0bba5d61b0f43ebd1794765798abab9ebd0b9d3fc96922975827e4075adf824dc8ea031a0fd8e2d8860806f07736631709f902cda796cb55181f00906872971ee7ddb19ade9af57619803d48723eea4449aaa46a90e65a140d445ddedba4a52aadeef2ab80e753256836f1fd0bade8c84b0b23c1ab0117194d5f5b5bbc014352bf2bb225f85b918e7436f0d0ab7f3b4861366186f513f8e37ba0931020b2ef98a4ca9e9d95f220356709973996042911f033326f85edec61ff1e84cf707e33e98ac79f9564368a464a83af09cda44395f936ae48b8b891c8ee0bb0bd1b9ea3c2184aa75bb6185e4977f66482b22f0efcea1f5a4dc0f6b8d6db22041364f19c478f633ac2af52606b13f23b879889c97addf8843c0c111817634023ead6a920c66420ba1d7f5cdbb3439e4d6495926f74270b14c16ccbf7c27a3256711ec8d8113441a9e72403b8433b66a5e3b8716ef8199f3aa55f8d0276ee1c54d5fa6fbf1eb7a0d4f5f3ff03d1d89073d055d3e5c6b59f05a94b2dcbfbb56223fd2b9a4ab88629ac9f1e9b9693e2afb3f3f10c8230c43ebb033a34a83896af112fdde6f5e377f0122692667');
INSERT INTO public.tenspeed_runs VALUES (2, '6fc9dfb675cf6f5e53fe9b2c', 1, 'bb9d777cad6c00a4718edeb5', 'made/up', 'main', '', 'csv', 'b6589fc6ab0dc82cf12099d1c2d40ab994e8410c', '2026-12-14 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (3, '7463f040be2d7ff2d9b2f531', 1, 'c04dd5e30d08c4f6306955a3', 'made/up', 'main', '', 'csv', '356a192b7913b04c54574d18c28d46e6395428ab', '2026-12-15 19:31:44', 'set aside by hand: Made up', NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (4, '3d436d7cca7dea50a5afe266', 1, '67eb16fe4c61710b741601c4', 'made/up', 'main', '', 'csv', 'da4b9237bacccdf19c0760cab7aec4a8359010b0', '2026-12-16 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (5, 'b6af00d312c786b308e48a85', 1, 'bb9d777cad6c00a4718edeb5', 'made/up', 'main', '', 'csv', '77de68daecd823babbb58edb1c8e14d7106e83bb', '2026-12-17 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (6, '603972dc974d9a4a84a4ab66', 1, 'c04dd5e30d08c4f6306955a3', 'made/up', 'main', '', 'csv', '1b6453892473a467d07372d45eb05abc2031647a', '2026-12-18 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (7, '0f98f1ee1fd233174b94480e', 1, '67eb16fe4c61710b741601c4', 'made/up', 'main', '', 'csv', 'ac3478d69a3c81fa62e60f5c3696165a4e5e6ac4', '2026-12-19 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (8, '68313b8335910042f983e4dc', 1, 'bb9d777cad6c00a4718edeb5', 'made/up', 'main', '', 'csv', 'c1dfd96eea8cc2b62785275bca38ac261256e278', '2026-12-20 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (9, 'abcc9e58103cdbc4ac8cdbc9', 1, '8e8bc8b00c287d77c8a3a96b', 'made/up', 'main', '', 'csv', '902ba3cda1883801594b6e1b452790cc53948fda', '2026-12-21 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (10, '8eecd394bbbe93c2f1419bb7', 1, 'a5859919c981893d4bf2facb', 'made/up', 'main', '', 'csv', 'fe5dbbcea5ce7e2988b8c69bcfdfde8904aabc1f', '2026-12-22 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (11, '9b955e9bbbabce2a7ff7cc4d', 1, '2dff458aa5635a1b0f3582c4', 'made/up', 'main', '', 'csv', '0ade7c2cf97f75d009975f4d720d1fa6c19f4897', '2026-12-23 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (12, '03fb36885ad5bb1854678b8f', 1, '8e8bc8b00c287d77c8a3a96b', 'made/up', 'main', '', 'csv', 'b1d5781111d84f7b3fe45a0852e59758cd7a87e5', '2026-12-24 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_runs VALUES (13, '3535ab987838c95c4dc84cb6', 1, 'a5859919c981893d4bf2facb', 'made/up', 'main', '', 'csv', '17ba0791499db908433b80f37c5fbc89b870084b', '2026-12-25 19:31:44', NULL, NULL, NULL);
INSERT INTO public.tenspeed_version VALUES ('1');
SELECT pg_catalog.setval('public.tenspeed_runs_id_seq', 13, true);
ALTER TABLE ONLY public.tenspeed_events
    ADD CONSTRAINT tenspeed_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tenspeed_marks
    ADD CONSTRAINT tenspeed_marks_pkey PRIMARY KEY (event, branch);
ALTER TABLE ONLY public.tenspeed_runs
    ADD CONSTRAINT tenspeed_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tenspeed_version
    ADD CONSTRAINT tenspeed_version_pkc PRIMARY KEY (version_num);
CREATE INDEX ix_tenspeed_deliveries_recipient ON public.tenspeed_deliveries USING btree (recipient);
CREATE INDEX ix_tenspeed_measurements_run_id ON public.tenspeed_measurements USING btree (run_id);
CREATE INDEX ix_tenspeed_runs_origin ON public.tenspeed_runs USING btree (origin);
ALTER TABLE ONLY public.tenspeed_measurements
    ADD CONSTRAINT tenspeed_measurements_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.tenspeed_runs(id);
