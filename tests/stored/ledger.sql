BEGIN TRANSACTION;
CREATE TABLE attempts (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	open_for VARCHAR(64), 
	run VARCHAR(64) NOT NULL, 
	rule VARCHAR(16) NOT NULL, 
	cutoff BIGINT NOT NULL, 
	spec JSON NOT NULL, 
	launcher VARCHAR(16) NOT NULL, 
	started BOOLEAN NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	version INTEGER, 
	reason TEXT NOT NULL, 
	ended BIGINT, 
	PRIMARY KEY (id), 
	UNIQUE (open_for)
);
INSERT INTO "attempts" VALUES(1,1580004000000000000,'stored','stored','retrain-stored-fcbeb264','manual',1580004000000000000,'{"name": "stored"}','job',0,'open',NULL,'Asked for.',NULL);
CREATE TABLE decisions (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	action VARCHAR(16) NOT NULL, 
	version INTEGER NOT NULL, 
	run_id VARCHAR(64) NOT NULL, 
	previous INTEGER, 
	actor TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	forced BOOLEAN NOT NULL, 
	checks JSON NOT NULL, 
	code_version TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "decisions" VALUES(1,1799175795824064528,'stored','promote',1,'ca0c759131fc4f0cab99f59f271c0070',NULL,'gate','It passed every check, and there was no champion.',0,'[{"name": "causality", "passed": true, "detail": "No feature changed at 24 cuts, and no column gives away the future.", "numbers": {}}, {"name": "export", "passed": true, "detail": "The ONNX graph matches the members at batch sizes 1 and 64.", "numbers": {"largest_gap": 1.1262996224559174e-07, "limit": 0.001}}, {"name": "bundle", "passed": true, "detail": "The saved bundle gives its saved answers.", "numbers": {}}, {"name": "coverage", "passed": true, "detail": "Its 90% range covered 89.6% of outcomes 1 ahead, and may miss by 5.6 points.", "numbers": {"horizon": 1, "coverage": 0.8963210702341137, "limit": 0.05610843456786216}}, {"name": "baseline", "passed": true, "detail": "Its pinball loss 1 ahead is 0.9843 of the GARCH baseline''s, which is not significantly worse (p = 0.97).", "numbers": {"horizon": 1, "ratio": 0.9842570131321767, "p": 0.9713076933338329, "level": 0.05}}]','0.1.0+e08bfeda1480');
CREATE TABLE findings (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	version INTEGER NOT NULL, 
	as_of BIGINT NOT NULL, 
	rule VARCHAR(16) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	value DOUBLE, 
	threshold DOUBLE, 
	reason TEXT NOT NULL, 
	numbers JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "findings" VALUES(1,1579996800000000000,'stored',1,1579996800000000000,'age','ok',0.0,NULL,'The newest bar closed at 2020-01-26T00:00:00Z, and the next is not overdue.','{}');
INSERT INTO "findings" VALUES(2,1579996800000000000,'stored',1,1579996800000000000,'feed','ok',NULL,NULL,'The feed shows no frozen price, jump or change of unit.','{"frozen": 0, "jump": 1.0161422233404238, "volume": 2.499568634602016}');
INSERT INTO "findings" VALUES(3,1579996800000000000,'stored',1,1579996800000000000,'drift','waiting',1.39991731147016640335e+00,2.0,'The features of the last 90 bars lie 1.4 sigma from the training period''s, against a limit of 2. Most of these bars are training bars, so it is not judged.','{"features": {"indicators.bollinger_width": [0.568, 0.299622], "returns.deviation_30": [0.6515, 0.383285], "volatility.trend_24": [0.5341, 0.274523], "returns.mean_10": [0.4522, 0.194963], "returns.mean_30": [0.5981, 0.347179], "volatility.move_24": [0.5887, 0.342551], "indicators.average_30": [0.4996, 0.254274], "volatility.range_4": [0.3132, 0.128099], "volatility.range_8": [0.4036, 0.221529], "indicators.average_10": [0.3171, 0.15088], "returns.mean_5": [0.2917, 0.127064], "volatility.trend_6": [0.2646, 0.112376]}}');
INSERT INTO "findings" VALUES(4,1579996800000000000,'stored',1,1579996800000000000,'sharpe','waiting',NULL,1.5,'The ledger has too few forecasts for a Sharpe ratio.','{}');
INSERT INTO "findings" VALUES(5,1579996800000000000,'stored',1,1579996800000000000,'coverage','waiting',NULL,NULL,'The ledger has 0 recent outcomes of forecasts made in time, and 15 are needed.','{}');
INSERT INTO "findings" VALUES(6,1579996800000000000,'stored',1,1579996800000000000,'loss','waiting',NULL,NULL,'The ledger has 0 recent outcomes of forecasts made in time, and 15 are needed.','{}');
INSERT INTO "findings" VALUES(7,1579996800000000000,'stored',1,1579996800000000000,'weights','ok',1.0,NULL,'ridge 1.00; shrinkage 1.00.','{"1": {"ridge": 1.0}}');
CREATE TABLE forecasts (
	name VARCHAR(64) NOT NULL, 
	as_of BIGINT NOT NULL, 
	horizon INTEGER NOT NULL, 
	version INTEGER NOT NULL, 
	role VARCHAR(16) NOT NULL, 
	target_time BIGINT NOT NULL, 
	written_at BIGINT NOT NULL, 
	late BOOLEAN NOT NULL, 
	last_close DOUBLE NOT NULL, 
	point DOUBLE NOT NULL, 
	q05 DOUBLE NOT NULL, 
	q10 DOUBLE NOT NULL, 
	q25 DOUBLE NOT NULL, 
	q50 DOUBLE NOT NULL, 
	q75 DOUBLE NOT NULL, 
	q90 DOUBLE NOT NULL, 
	q95 DOUBLE NOT NULL, 
	baseline_q05 DOUBLE NOT NULL, 
	baseline_q10 DOUBLE NOT NULL, 
	baseline_q25 DOUBLE NOT NULL, 
	baseline_q50 DOUBLE NOT NULL, 
	baseline_q75 DOUBLE NOT NULL, 
	baseline_q90 DOUBLE NOT NULL, 
	baseline_q95 DOUBLE NOT NULL, 
	members JSON NOT NULL, 
	state_id INTEGER, 
	PRIMARY KEY (name, as_of, horizon, version)
);
INSERT INTO "forecasts" VALUES('stored',1579996800000000000,1,1,'champion',1580000400000000000,1579996800000000000,0,9.2682679917658745694e+01,9.25702402218580147098e+01,9.18471859890729120951e+01,9.20221410754982827029e+01,9.22898211474425522737e+01,9.25688777150425465799e+01,92.8469778352855,9.31187735295500118581e+01,9.32997443630236631371e+01,91.9884886781684,9.21631975271588714786e+01,9.24209282598270220887e+01,9.2682679917658745694e+01,9.29451729003361180013e+01,9.32050903961729204638e+01,9.33821098721656284169e+01,'{"ridge": -0.0012139048553007528}',NULL);
INSERT INTO "forecasts" VALUES('stored',1580000400000000000,1,1,'champion',1580004000000000000,1580000400000000000,0,91.529776521948,9.13075175123478857165e+01,9.05651316272257105293e+01,9.07246426751124914779e+01,9.10040300948068079343e+01,9.13002095351178439858e+01,9.1594770631137834016e+01,9.18877406892574271051e+01,9.20741933093749480559e+01,9.0707988222160366833e+01,9.09146935373600513247e+01,9.12197683354013548733e+01,91.529776521948,9.18408382638530866853e+01,9.21490208479342101134e+01,9.23590099875132324296e+01,'{"ridge": -0.002431223019923153}',NULL);
INSERT INTO "forecasts" VALUES('stored',1580004000000000000,1,1,'champion',1580007600000000000,1580004000000000000,0,9.1567926150737932291e+01,9.14981479912628827867e+01,9.07131432471539227418e+01,9.09101602743871239908e+01,9.12026521125538494096e+01,9.14989772955094480232e+01,9.17948422644443127148e+01,9.20845108086486874299e+01,9.22774531576900756101e+01,9.07842271333546335654e+01,9.09813830924259860956e+01,9.12723255612305877076e+01,9.1567926150737932291e+01,9.18644840918628773334e+01,9.21582505624164696235e+01,9.23583904859439428457e+01,'{"ridge": -0.0007623276260371538}',NULL);
CREATE TABLE heartbeats (
	service VARCHAR(16) NOT NULL, 
	at BIGINT NOT NULL, 
	problems JSON NOT NULL, 
	PRIMARY KEY (service)
);
CREATE TABLE outcomes (
	name VARCHAR(64) NOT NULL, 
	horizon INTEGER NOT NULL, 
	as_of BIGINT NOT NULL, 
	actual DOUBLE, 
	PRIMARY KEY (name, horizon, as_of)
);
INSERT INTO "outcomes" VALUES('stored',1,1579996800000000000,91.529776521948);
INSERT INTO "outcomes" VALUES('stored',1,1580000400000000000,9.1567926150737932291e+01);
CREATE TABLE states (
	id INTEGER NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	version INTEGER NOT NULL, 
	as_of BIGINT NOT NULL, 
	horizons JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "states" VALUES(1,'stored',1,1580004000000000000,'[{"weights": [1.0], "shrinkage": 1.0, "trust": 0.41355863111025665, "offsets": [-0.01003676852989239, -0.004861319639273798, -0.0025525489667001626, -0.002474761709230782, -0.0003862172038928284, 0.0007176512924798614, -0.00676845316840767], "recent": [[0.0015362666684568648, 0.003291135165529201], [0.0, 0.13342463664175575]], "record": [[6.770970960447723, 4.309880910011433]], "share_losses": [270.80030227281935, 270.80030227281935, 270.80030227281935], "slope_sums": [0.0001356307985709224, 7.654770575262764e-05, 1.6512233481900495e-09], "curvature": 4.3614025075887515, "outcomes": 301}]');
CREATE TABLE switches (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	version INTEGER NOT NULL, 
	run_id VARCHAR(64) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "switches" VALUES(1,1579996800000000000,'stored',1,'ca0c759131fc4f0cab99f59f271c0070');
CREATE TABLE tidecast_revision (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tidecast_revision_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tidecast_revision" VALUES('0001');
CREATE INDEX ix_decisions_name ON decisions (name);
CREATE INDEX ix_switches_name ON switches (name);
CREATE UNIQUE INDEX one_champion ON forecasts (name, as_of, horizon) WHERE role = 'champion';
CREATE UNIQUE INDEX state_of_version ON states (name, version, as_of);
CREATE INDEX finding_of_rule ON findings (name, rule, id);
CREATE INDEX ix_attempts_name ON attempts (name);
COMMIT;
