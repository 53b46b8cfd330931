-- Run once by psql 15 or later, as the superuser, on a new cluster.
\getenv optuna_password OPTUNA_DB_PASSWORD
\getenv mlflow_password MLFLOW_DB_PASSWORD
\getenv dashboard_password DASHBOARD_DB_PASSWORD

CREATE ROLE optuna LOGIN PASSWORD :'optuna_password';
CREATE ROLE mlflow LOGIN PASSWORD :'mlflow_password';
CREATE ROLE dashboard LOGIN PASSWORD :'dashboard_password';

-- Two databases, because Optuna and MLflow both keep a table named alembic_version.
CREATE DATABASE optuna OWNER optuna;
CREATE DATABASE mlflow OWNER mlflow;
REVOKE ALL ON DATABASE optuna, mlflow FROM PUBLIC;

-- optuna-dashboard has no login and a button that deletes studies, so it may only read.
GRANT CONNECT ON DATABASE optuna TO dashboard;
\connect optuna
ALTER DEFAULT PRIVILEGES FOR ROLE optuna GRANT SELECT ON TABLES TO dashboard;
