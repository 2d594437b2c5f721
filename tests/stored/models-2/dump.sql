BEGIN TRANSACTION;
CREATE TABLE tenspeed_deliveries (
	recipient TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	event TEXT NOT NULL, 
	subjects TEXT NOT NULL, 
	recovery BOOLEAN NOT NULL, 
	sent_at DATETIME NOT NULL
);
CREATE TABLE tenspeed_events (
	id TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	testbed TEXT NOT NULL, 
	tests TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tenspeed_events" VALUES('c8e61a8b','main','n150','["toy (trace)"]','2026-12-05 03:00:00.000000');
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
INSERT INTO "tenspeed_measurements" VALUES(1,'total','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(1,'category Compute','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(1,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[5000.0]',0,5000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(1,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(1,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'total','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'category Compute','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[5000.0]',0,5000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(2,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'total','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'category Compute','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[5000.0]',0,5000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(3,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'total','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'category Compute','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[5000.0]',0,5000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(4,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'total','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'category Compute','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(5,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'total','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'category Compute','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(6,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'total','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'category Compute','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(7,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'total','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'category Compute','kernel_duration','ns','[9000.0]',0,9000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'MatmulDeviceOperation 64x128 128x256 [fac13241]','kernel_duration','ns','[7000.0]',0,7000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'UnaryDeviceOperation 64x256 [994058e1]','kernel_duration','ns','[2000.0]',0,2000.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(8,'gaps','op_to_op','ns','[700.0]',0,700.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'total','ops','ops','[2.0]',0,2.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'category Compute','ops','ops','[2.0]',0,2.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'MatmulDeviceOperation 64x128 128x256 [e0178804]','ops','ops','[1.0]',0,1.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'UnaryDeviceOperation 64x256 [c8d90f53]','ops','ops','[1.0]',0,1.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'total','peak_l1_bytes','B','[14336.0]',0,14336.0,NULL);
INSERT INTO "tenspeed_measurements" VALUES(9,'total','peak_dram_bytes','B','[114688.0]',0,114688.0,NULL);
CREATE TABLE tenspeed_outlines (
	id TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tenspeed_outlines" VALUES('0dc8a6d7557cfefa143b0509','{"ops":[{"name":"MatmulDeviceOperation","source":{"file":"model.py","line":11,"call":"ttnn.linear","label":"model.py:11"},"code":["hidden = ttnn.linear(x, weight, memory_config=ttnn.L1_MEMORY_CONFIG)","y = forward(x)"],"inputs":"1[1],1[1],64[64],128[128],TILE,BFLOAT16,DRAM_INTERLEAVED,1[1],1[1],128[128],256[256],TILE,BFLOAT16,DRAM_INTERLEAVED","outputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,L1_INTERLEAVED","fidelity":"","cores":64,"attributes":""},{"name":"UnaryDeviceOperation","source":{"file":"model.py","line":12,"call":"ttnn.relu","label":"model.py:12"},"code":["return ttnn.relu(hidden, memory_config=ttnn.DRAM_MEMORY_CONFIG)","y = forward(x)"],"inputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,L1_INTERLEAVED","outputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,DRAM_INTERLEAVED","fidelity":"","cores":64,"attributes":""}],"tests":["MatmulDeviceOperation 64x128 128x256 [fac13241]","UnaryDeviceOperation 64x256 [994058e1]"],"order":[0,1],"sections":[["model",2]]}');
INSERT INTO "tenspeed_outlines" VALUES('7dcebcc15d9f9dfb52b7423a','{"ops":[{"name":"MatmulDeviceOperation","source":{"file":"model.py","line":11,"call":"ttnn.linear","label":"model.py:11"},"code":["hidden = ttnn.linear(x, weight, memory_config=ttnn.L1_MEMORY_CONFIG)","y = forward(x)"],"inputs":"1[1],1[1],64[64],128[128],TILE,BFLOAT16,DRAM_INTERLEAVED,1[1],1[1],128[128],256[256],TILE,BFLOAT16,DRAM_INTERLEAVED","outputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,L1_INTERLEAVED","fidelity":"HiFi2","cores":16,"attributes":"{''program_factory'': ''MatmulMultiCoreProgramFactory''; ''field_1'': ''1''; ''memory_config'': ''MemoryConfig(memory_layout=TensorMemoryLayout::INTERLEAVED;buffer_type=BufferType::L1;shard_spec=std::nullopt;nd_shard_spec=std::nullopt;created_with_nd_shard_spec=0;per_core_allocation=0;range_lockstep_allocation=0)''; ''field_3'': ''DataType::BFLOAT16''; ''compute_kernel_config'': ''ComputeKernelConfig(math_fidelity=HiFi2;math_approx_mode=0;fp32_dest_acc_en=0;packer_l1_acc=1;dst_full_sync_en=0;throttle_level=ThrottleLevel::NO_THROTTLE)''; ''field_5'': ''0''; ''field_8'': ''0''; ''transpose_a'': ''0''; ''transpose_b'': ''0''; ''field_11'': ''Tile(tile_shape={32; 32};face_shape={16; 16};num_faces=4)''; ''global_cb'': ''std::nullopt''; ''field_14'': ''{}''}"},{"name":"UnaryDeviceOperation","source":{"file":"model.py","line":12,"call":"ttnn.relu","label":"model.py:12"},"code":["return ttnn.relu(hidden, memory_config=ttnn.DRAM_MEMORY_CONFIG)","y = forward(x)"],"inputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,L1_INTERLEAVED","outputs":"1[1],1[1],64[64],256[256],TILE,BFLOAT16,DRAM_INTERLEAVED","fidelity":"","cores":64,"attributes":"{''op_chain'': ''UnaryWithParam(op_type=UnaryOpType::RELU)''; ''program_factory'': ''ProgramFactory''; ''field_0'': ''{<BasicUnaryWithParam>}''; ''field_1'': ''DataType::BFLOAT16''; ''memory_config'': ''MemoryConfig(memory_layout=TensorMemoryLayout::INTERLEAVED;buffer_type=BufferType::DRAM;shard_spec=std::nullopt;nd_shard_spec=std::nullopt;created_with_nd_shard_spec=0;per_core_allocation=0;range_lockstep_allocation=0)''; ''field_3'': ''0''; ''field_4'': ''0''; ''field_5'': ''0''}"}],"tests":["MatmulDeviceOperation 64x128 128x256 [e0178804]","UnaryDeviceOperation 64x256 [c8d90f53]"],"order":[0,1],"sections":[["model",2]]}');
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
INSERT INTO "tenspeed_runs" VALUES(1,'d6c6ac0c24adc0bdde881905',5,'668331a50e4bf4b622a59e1b','n150','main','toy','trace','11111111','2026-12-01 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(2,'11c1c1913bca8932fa632d1d',5,'668331a50e4bf4b622a59e1b','n150','main','toy','trace','22222222','2026-12-02 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(3,'c0a4f9bcb3aef2f0e5cc339d',5,'668331a50e4bf4b622a59e1b','n150','main','toy','trace','33333333','2026-12-03 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(4,'7f418d6afedc078a0b49858d',5,'668331a50e4bf4b622a59e1b','n150','main','toy','trace','44444444','2026-12-04 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(5,'cb53be837b6aa06f0e8d023b',5,'1897bde447dd3f2cf301a6bb','n150','main','toy','trace','55555555','2026-12-05 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(6,'dcb05cd0b8c9ceb064d522c6',5,'1897bde447dd3f2cf301a6bb','n150','main','toy','trace','66666666','2026-12-06 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(7,'fb794d23c9d32f1ca93ec1f9',5,'1897bde447dd3f2cf301a6bb','n150','main','toy','trace','77777777','2026-12-07 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(8,'07ba8c3e708c1a1deb81e14c',5,'1897bde447dd3f2cf301a6bb','n150','main','toy','trace','88888888','2026-12-08 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0dc8a6d7557cfefa143b0509',NULL);
INSERT INTO "tenspeed_runs" VALUES(9,'f595ea9329ce16f362ae6fa0',6,'13a438f9d335e736de906514','n150','main','toy-plan','plan','88888888','2026-12-08 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,'7dcebcc15d9f9dfb52b7423a',NULL);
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
