-- A made-up history.
BEGIN TRANSACTION;
CREATE TABLE tenspeed_deliveries (
	recipient TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	event TEXT NOT NULL, 
	subjects TEXT NOT NULL, 
	recovery BOOLEAN NOT NULL, 
	sent_at DATETIME NOT NULL
);
INSERT INTO "tenspeed_deliveries" VALUES('SLACK_WEBHOOK_URL','main','0d4155fe','[["slower","test_add","value","made/up","2026-12-21T19:31:44Z","902ba3cda1883801594b6e1b452790cc53948fda"]]',0,'2026-12-31 00:20:42.540182');
INSERT INTO "tenspeed_deliveries" VALUES('SLACK_WEBHOOK_URL','main','6e755811','[["silent","","csv","made/up","2026-12-25T19:31:44Z","unknown"]]',0,'2026-12-31 00:20:42.540182');
CREATE TABLE tenspeed_events (
	id TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	testbed TEXT NOT NULL, 
	tests TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tenspeed_events" VALUES('0d4155fe','main','made/up','["test_add"]','2026-12-21 19:31:44.000000');
CREATE TABLE tenspeed_marks (
	event TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	word TEXT NOT NULL, 
	tests TEXT NOT NULL, 
	note TEXT, 
	link TEXT, 
	marked_at DATETIME NOT NULL, 
	PRIMARY KEY (event, branch)
);
INSERT INTO "tenspeed_marks" VALUES('0d4155fe','main','acknowledged','["test_add"]','Made up',NULL,'2026-12-31 00:20:45.483558');
CREATE TABLE tenspeed_measurements (
	run_id INTEGER NOT NULL, 
	test TEXT NOT NULL, 
	metric TEXT NOT NULL, 
	unit TEXT NOT NULL, 
	samples TEXT NOT NULL, 
	higher_is_better BOOLEAN NOT NULL, 
	value DOUBLE, 
	failure TEXT, 
	FOREIGN KEY(run_id) REFERENCES tenspeed_runs (id)
);
INSERT INTO "tenspeed_measurements" VALUES(1,'test_add','value','ns','[1000.0]',0,1000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'test_add','value','ns','[1001.0]',0,1001.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'test_add','value','ns','[1002.0]',0,1002.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'test_add','value','ns','[1000.0]',0,1000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'test_add','value','ns','[1001.0]',0,1001.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'test_add','value','ns','[1002.0]',0,1002.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'test_add','value','ns','[1000.0]',0,1000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'test_add','value','ns','[1501.0]',0,1501.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'test_add','value','ns','[1502.0]',0,1502.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(10,'test_add','value','ns','[1500.0]',0,1500.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(11,'test_add','value','ns','[1501.0]',0,1501.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(12,'test_add','value','ns','[1502.0]',0,1502.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(13,'test_log','kernel_duration','ns','[]',0,NULL,'AssertionError: made up assert False');
INSERT INTO "tenspeed_measurements" VALUES(13,'test_exp','kernel_duration','ns','[1800.0,1800.0]',0,1800.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(14,'total','kernel_duration','ns','[7.0]',0,7.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(14,'rate','speed','/s','[]',1,NULL,'it hung');
CREATE TABLE tenspeed_outlines (
	id TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tenspeed_outlines" VALUES('e89f465b10815c392196acf7','{"made": "up"}');
CREATE TABLE tenspeed_runs (
	id INTEGER NOT NULL, 
	origin TEXT NOT NULL, 
	samples INTEGER NOT NULL, 
	content TEXT NOT NULL, 
	testbed TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	workload TEXT NOT NULL, 
	method TEXT NOT NULL, 
	commit_id TEXT NOT NULL, 
	measured_at DATETIME NOT NULL, 
	aside TEXT, 
	echo TEXT, 
	original BLOB, host TEXT, command TEXT, outline TEXT, config TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "tenspeed_runs" VALUES(1,'6fc9dfb675cf6f5e53fe9b2c',1,'bb9d777cad6c00a4718edeb5','made/up','main','','csv','b6589fc6ab0dc82cf12099d1c2d40ab994e8410c','2026-12-14 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(2,'7463f040be2d7ff2d9b2f531',1,'c04dd5e30d08c4f6306955a3','made/up','main','','csv','356a192b7913b04c54574d18c28d46e6395428ab','2026-12-15 19:31:44.000000','set aside by hand: Made up',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(3,'3d436d7cca7dea50a5afe266',1,'67eb16fe4c61710b741601c4','made/up','main','','csv','da4b9237bacccdf19c0760cab7aec4a8359010b0','2026-12-16 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(4,'b6af00d312c786b308e48a85',1,'bb9d777cad6c00a4718edeb5','made/up','main','','csv','77de68daecd823babbb58edb1c8e14d7106e83bb','2026-12-17 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(5,'603972dc974d9a4a84a4ab66',1,'c04dd5e30d08c4f6306955a3','made/up','main','','csv','1b6453892473a467d07372d45eb05abc2031647a','2026-12-18 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(6,'0f98f1ee1fd233174b94480e',1,'67eb16fe4c61710b741601c4','made/up','main','','csv','ac3478d69a3c81fa62e60f5c3696165a4e5e6ac4','2026-12-19 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(7,'68313b8335910042f983e4dc',1,'bb9d777cad6c00a4718edeb5','made/up','main','','csv','c1dfd96eea8cc2b62785275bca38ac261256e278','2026-12-20 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(8,'abcc9e58103cdbc4ac8cdbc9',1,'8e8bc8b00c287d77c8a3a96b','made/up','main','','csv','902ba3cda1883801594b6e1b452790cc53948fda','2026-12-21 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(9,'8eecd394bbbe93c2f1419bb7',1,'a5859919c981893d4bf2facb','made/up','main','','csv','fe5dbbcea5ce7e2988b8c69bcfdfde8904aabc1f','2026-12-22 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(10,'9b955e9bbbabce2a7ff7cc4d',1,'2dff458aa5635a1b0f3582c4','made/up','main','','csv','0ade7c2cf97f75d009975f4d720d1fa6c19f4897','2026-12-23 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(11,'03fb36885ad5bb1854678b8f',1,'8e8bc8b00c287d77c8a3a96b','made/up','main','','csv','b1d5781111d84f7b3fe45a0852e59758cd7a87e5','2026-12-24 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(12,'3535ab987838c95c4dc84cb6',1,'a5859919c981893d4bf2facb','made/up','main','','csv','17ba0791499db908433b80f37c5fbc89b870084b','2026-12-25 19:31:44.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(13,'19bc0880566e975e4f93a9df',2,'dd4b5eea708e0ab3ed69f3c7','n150/small','main','','batched','9a79be611e0267e1d943da0737c6c51be67865a0','2026-12-25 19:31:27.741585',NULL,'09c95ec6df260408e1c0dff5',X'78017D534D6FDB300CBDE75718BAAE11247FC4896F3B6CBF60B7A130188B498C599621C9FD40D1FF3E4A96D374ED7A4960527C7C7C7C7CD96419D3E8418107D6642FF41D23E0668B1A47DF520629C37291EFB632DFE6D52F79680AD9E435AF4B59EDAB6F423442B0BBA5D61B0F43EBD1794765798ABAB9EBD0B9D3FC96922975827E4075ADF824DC8EA031A0FD8E2D8860806F07736631709F902CDA796CB55181F00906872971EE7DDB19ADE9AF57619803D48723EEA4449AAA46A90E65A140D445DDEDBA4A52AADEEF2AB80E753256836F1FD0BADE8C84B0B23C1AB0117194D5F5B5BBC014352BF2BB225F85B918E7436F0D0AB7F3B4861366186F513F8E37BA0931020B2EF98A4CA9E9D95F220356709973996042911F033326F85EDEC61FF1E84CF707E33E98AC79F9564368A464A83AF09CDA44395F936AE48B8B891C8EE0BB0BD1B9EA3C2184AA75BB6185E4977F66482B22F0EFCEA1F5A4DC0F6B8D6DB22041364F19C478F633AC2AF52606B13F23B879889C97ADDF8843C0C111817634023EAD6A920C66420BA1D7F5CDBB3439E4D6495926F74270B14C16CCBF7C27A3256711EC8D8113441A9E72403B8433B66A5E3B8716EF8199F3AA55F8D0276EE1C54D5FA6FBF1EB7A0D4F5F3FF03D1D89073D055D3E5C6B59F05A94B2DCBFBB56223FD2B9A4AB88629AC9F1E9B9693E2AFB3F3F10C8230C43EBB033A34A83896AF112FDDE6F5E377F0122692667',NULL,NULL,NULL,NULL);
INSERT INTO "tenspeed_runs" VALUES(14,'5661ef430a8dd15ef032cb7a',1,'00e08562101a1fa5e0af09f8','made/up','toy','toy','profile','abc','2026-12-24 00:00:00.000000',NULL,NULL,NULL,'made-up','python toy.py','e89f465b10815c392196acf7',NULL);
CREATE TABLE tenspeed_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tenspeed_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tenspeed_version" VALUES('2');
CREATE INDEX ix_tenspeed_runs_origin ON tenspeed_runs (origin);
CREATE INDEX ix_tenspeed_measurements_run_id ON tenspeed_measurements (run_id);
CREATE INDEX ix_tenspeed_deliveries_recipient ON tenspeed_deliveries (recipient);
CREATE VIEW tenspeed_results AS SELECT r.id AS run_id, r.measured_at, r.testbed, r.branch, r.workload, r.method, r.commit_id, m.test, m.metric, m.unit, m.higher_is_better, m.value, m.samples, m.failure FROM tenspeed_runs r JOIN tenspeed_measurements m ON m.run_id = r.id WHERE r.aside IS NULL;
COMMIT;
