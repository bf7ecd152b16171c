# PIPELINE DEFINITION
# Name: tidecast-tuning
# Description: Search for better hyperparameters, as `tidecast tune` does. The result is a spec for the training pipeline.
# Inputs:
#    horizons: str [Default: '']
#    members: str [Default: '']
#    metric: str [Default: 'rmse']
#    name: str [Default: '']
#    preset: str [Default: '']
#    sampler: str [Default: 'tpe']
#    source: str [Default: '']
#    space: str [Default: '']
#    spec: str [Default: '']
#    trials: int [Default: 30.0]
#    workers: int [Default: 4.0]
# Outputs:
#    Output: str
components:
  comp-for-loop-1:
    dag:
      tasks:
        search:
          cachingOptions: {}
          componentRef:
            name: comp-search
          inputs:
            artifacts:
              bars:
                componentInputArtifact: pipelinechannel--ingest-out
            parameters:
              metric:
                componentInputParameter: pipelinechannel--metric
              sampler:
                componentInputParameter: pipelinechannel--sampler
              space:
                componentInputParameter: pipelinechannel--space
              spec:
                componentInputParameter: pipelinechannel--open-study-Output-loop-item
              trials:
                componentInputParameter: pipelinechannel--trials
          retryPolicy:
            backoffDuration: 30s
            backoffFactor: 2.0
            backoffMaxDuration: 3600s
            maxRetryCount: 2
          taskInfo:
            name: search
    inputDefinitions:
      artifacts:
        pipelinechannel--ingest-out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--metric:
          parameterType: STRING
        pipelinechannel--open-study-Output:
          parameterType: LIST
        pipelinechannel--open-study-Output-loop-item:
          parameterType: STRING
        pipelinechannel--sampler:
          parameterType: STRING
        pipelinechannel--space:
          parameterType: STRING
        pipelinechannel--trials:
          parameterType: NUMBER_INTEGER
  comp-ingest:
    executorLabel: exec-ingest
    inputDefinitions:
      parameters:
        attempt:
          parameterType: NUMBER_INTEGER
        spec:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-open-study:
    executorLabel: exec-open-study
    inputDefinitions:
      parameters:
        spec:
          parameterType: STRING
        workers:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
  comp-plan-search:
    executorLabel: exec-plan-search
    inputDefinitions:
      parameters:
        horizons:
          parameterType: STRING
        members:
          parameterType: STRING
        name:
          parameterType: STRING
        preset:
          parameterType: STRING
        source:
          parameterType: STRING
        spec:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-search:
    executorLabel: exec-search
    inputDefinitions:
      artifacts:
        bars:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        metric:
          parameterType: STRING
        sampler:
          parameterType: STRING
        space:
          parameterType: STRING
        spec:
          parameterType: STRING
        trials:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        losses:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
  comp-search-2:
    executorLabel: exec-search-2
    inputDefinitions:
      artifacts:
        bars:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        metric:
          parameterType: STRING
        sampler:
          parameterType: STRING
        space:
          parameterType: STRING
        spec:
          parameterType: STRING
        trials:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        losses:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-ingest:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - ingest
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef ingest(spec: str, attempt: int, out: Output[Dataset]):\n    from\
          \ pathlib import Path\n\n    from tidecast.spec import Spec\n    from tidecast.workflows\
          \ import stages\n    from tidecast.workspace import Workspace\n\n    workspace\
          \ = Workspace.from_environment()\n    stages.ingest_bars(workspace, Spec.model_validate_json(spec),\
          \ Path(out.path), is_retraining=bool(attempt))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-open-study:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - open_study
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef open_study(spec: str, workers: int) -> list[str]:\n    from tidecast.core.settings\
          \ import Settings\n    from tidecast.training.tuning.study_storage import\
          \ open_study_storage\n\n    # Create Optuna's tables here, because workers\
          \ that start together would race to create them.\n    with open_study_storage(Settings()):\n\
          \        return [spec] * workers\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-plan-search:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan_search
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan_search(source: str, name: str, horizons: str, members: str,\
          \ preset: str, spec: str) -> str:\n    from tidecast.spec import Spec\n\
          \    from tidecast.workflows.planning import plan_spec\n    from tidecast.workspace\
          \ import Workspace\n\n    # An empty string is a pipeline parameter that\
          \ was not given.\n    base_spec = Spec.from_yaml(spec) if spec else None\n\
          \    overrides = {\"horizons\": horizons or None, \"members\": members or\
          \ None}\n    workspace = Workspace.from_environment()\n    planned_spec\
          \ = plan_spec(workspace, source or None, name or None, base_spec, preset,\
          \ overrides)\n    return planned_spec.model_dump_json(exclude_unset=True)\
          \  # The tuned spec must state no policy of its own.\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-search:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - search
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef search(\n    spec: str, bars: Input[Dataset], sampler: str, metric:\
          \ str, space: str, trials: int, losses: Output[Metrics]\n) -> str:\n   \
          \ from pathlib import Path\n\n    from tidecast.core.allocator import enable_memory_retention\n\
          \    from tidecast.spec import Spec\n    from tidecast.workflows.retryable_tasks\
          \ import run_search\n    from tidecast.workspace import Workspace\n\n  \
          \  enable_memory_retention()\n    best_spec_yaml, metrics = run_search(\n\
          \        Workspace.from_environment(),\n        Spec.model_validate_json(spec),\n\
          \        Path(bars.path),\n        sampler=sampler,\n        metric=metric,\n\
          \        space_yaml=space,\n        trial_limit=trials,\n    )\n    for\
          \ name, value in metrics.items():\n        losses.log_metric(name, value)\n\
          \    return best_spec_yaml\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-search-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - search
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef search(\n    spec: str, bars: Input[Dataset], sampler: str, metric:\
          \ str, space: str, trials: int, losses: Output[Metrics]\n) -> str:\n   \
          \ from pathlib import Path\n\n    from tidecast.core.allocator import enable_memory_retention\n\
          \    from tidecast.spec import Spec\n    from tidecast.workflows.retryable_tasks\
          \ import run_search\n    from tidecast.workspace import Workspace\n\n  \
          \  enable_memory_retention()\n    best_spec_yaml, metrics = run_search(\n\
          \        Workspace.from_environment(),\n        Spec.model_validate_json(spec),\n\
          \        Path(bars.path),\n        sampler=sampler,\n        metric=metric,\n\
          \        space_yaml=space,\n        trial_limit=trials,\n    )\n    for\
          \ name, value in metrics.items():\n        losses.log_metric(name, value)\n\
          \    return best_spec_yaml\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
pipelineInfo:
  description: Search for better hyperparameters, as `tidecast tune` does. The result
    is a spec for the training pipeline.
  name: tidecast-tuning
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: search-2
    tasks:
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - ingest
        - open-study
        inputs:
          artifacts:
            pipelinechannel--ingest-out:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: ingest
          parameters:
            pipelinechannel--metric:
              componentInputParameter: metric
            pipelinechannel--open-study-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: open-study
            pipelinechannel--sampler:
              componentInputParameter: sampler
            pipelinechannel--space:
              componentInputParameter: space
            pipelinechannel--trials:
              componentInputParameter: trials
        parameterIterator:
          itemInput: pipelinechannel--open-study-Output-loop-item
          items:
            inputParameter: pipelinechannel--open-study-Output
        taskInfo:
          name: for-loop-1
      ingest:
        cachingOptions: {}
        componentRef:
          name: comp-ingest
        dependentTasks:
        - plan-search
        inputs:
          parameters:
            attempt:
              runtimeValue:
                constant: 0.0
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan-search
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: ingest
      open-study:
        cachingOptions: {}
        componentRef:
          name: comp-open-study
        dependentTasks:
        - plan-search
        inputs:
          parameters:
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan-search
            workers:
              componentInputParameter: workers
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: open-study
      plan-search:
        cachingOptions: {}
        componentRef:
          name: comp-plan-search
        inputs:
          parameters:
            horizons:
              componentInputParameter: horizons
            members:
              componentInputParameter: members
            name:
              componentInputParameter: name
            preset:
              componentInputParameter: preset
            source:
              componentInputParameter: source
            spec:
              componentInputParameter: spec
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: plan-search
      search-2:
        cachingOptions: {}
        componentRef:
          name: comp-search-2
        dependentTasks:
        - for-loop-1
        - ingest
        - plan-search
        inputs:
          artifacts:
            bars:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: ingest
          parameters:
            metric:
              componentInputParameter: metric
            sampler:
              componentInputParameter: sampler
            space:
              componentInputParameter: space
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan-search
            trials:
              componentInputParameter: trials
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: best
  inputDefinitions:
    parameters:
      horizons:
        defaultValue: ''
        description: The forecast horizons in bars, such as 1,24.
        isOptional: true
        parameterType: STRING
      members:
        defaultValue: ''
        description: The ensemble's members, such as ridge,xgboost,mlp.
        isOptional: true
        parameterType: STRING
      metric:
        defaultValue: rmse
        description: rmse or mape.
        isOptional: true
        parameterType: STRING
      name:
        defaultValue: ''
        description: The model's name.
        isOptional: true
        parameterType: STRING
      preset:
        defaultValue: ''
        description: A built-in spec that implements a paper, such as drw or ade_tft.
        isOptional: true
        parameterType: STRING
      sampler:
        defaultValue: tpe
        description: tpe, grid or ade.
        isOptional: true
        parameterType: STRING
      source:
        defaultValue: ''
        description: The source of the bars, such as lake:eth or s3://bucket/bars.parquet.
        isOptional: true
        parameterType: STRING
      space:
        defaultValue: ''
        description: The text of a YAML file of the settings to try, by member.
        isOptional: true
        parameterType: STRING
      spec:
        defaultValue: ''
        description: The text of a YAML spec to start from.
        isOptional: true
        parameterType: STRING
      trials:
        defaultValue: 30.0
        description: The total number of trials.
        isOptional: true
        parameterType: NUMBER_INTEGER
      workers:
        defaultValue: 4.0
        description: The number of pods that run trials of the shared study.
        isOptional: true
        parameterType: NUMBER_INTEGER
  outputDefinitions:
    parameters:
      Output:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-ingest:
          configMapAsEnv:
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: TIDECAST_LAKE
              envVar: TIDECAST_LAKE
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            optional: true
          configMapAsVolume:
          - configMapName: tidecast-job
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-job
            mountPath: /etc/tidecast/job
            optional: false
          emptyDirMounts:
          - mountPath: /tmp
            volumeName: scratch
          imagePullPolicy: IfNotPresent
          podMetadata:
            labels:
              app.kubernetes.io/component: training
              app.kubernetes.io/instance: tidecast
              app.kubernetes.io/name: tidecast
              sidecar.istio.io/inject: 'false'
          secretAsEnv:
          - keyToEnv:
            - envVar: TIDECAST_WEBHOOK
              secretKey: TIDECAST_WEBHOOK
            optional: true
            secretName: tidecast-auth
            secretNameParameter:
              runtimeValue:
                constant: tidecast-auth
          - keyToEnv:
            - envVar: TIDECAST_LEDGER
              secretKey: TIDECAST_LEDGER
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: TIDECAST_STUDIES
              secretKey: TIDECAST_STUDIES
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
          - keyToEnv:
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
        exec-open-study:
          configMapAsEnv:
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: TIDECAST_LAKE
              envVar: TIDECAST_LAKE
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            optional: true
          configMapAsVolume:
          - configMapName: tidecast-job
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-job
            mountPath: /etc/tidecast/job
            optional: false
          emptyDirMounts:
          - mountPath: /tmp
            volumeName: scratch
          imagePullPolicy: IfNotPresent
          podMetadata:
            labels:
              app.kubernetes.io/component: training
              app.kubernetes.io/instance: tidecast
              app.kubernetes.io/name: tidecast
              sidecar.istio.io/inject: 'false'
          secretAsEnv:
          - keyToEnv:
            - envVar: TIDECAST_WEBHOOK
              secretKey: TIDECAST_WEBHOOK
            optional: true
            secretName: tidecast-auth
            secretNameParameter:
              runtimeValue:
                constant: tidecast-auth
          - keyToEnv:
            - envVar: TIDECAST_LEDGER
              secretKey: TIDECAST_LEDGER
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: TIDECAST_STUDIES
              secretKey: TIDECAST_STUDIES
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
          - keyToEnv:
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
        exec-plan-search:
          configMapAsEnv:
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: TIDECAST_LAKE
              envVar: TIDECAST_LAKE
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            optional: true
          configMapAsVolume:
          - configMapName: tidecast-job
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-job
            mountPath: /etc/tidecast/job
            optional: false
          emptyDirMounts:
          - mountPath: /tmp
            volumeName: scratch
          imagePullPolicy: IfNotPresent
          podMetadata:
            labels:
              app.kubernetes.io/component: training
              app.kubernetes.io/instance: tidecast
              app.kubernetes.io/name: tidecast
              sidecar.istio.io/inject: 'false'
          secretAsEnv:
          - keyToEnv:
            - envVar: TIDECAST_WEBHOOK
              secretKey: TIDECAST_WEBHOOK
            optional: true
            secretName: tidecast-auth
            secretNameParameter:
              runtimeValue:
                constant: tidecast-auth
          - keyToEnv:
            - envVar: TIDECAST_LEDGER
              secretKey: TIDECAST_LEDGER
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: TIDECAST_STUDIES
              secretKey: TIDECAST_STUDIES
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
          - keyToEnv:
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
        exec-search:
          configMapAsEnv:
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: TIDECAST_LAKE
              envVar: TIDECAST_LAKE
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            optional: true
          configMapAsVolume:
          - configMapName: tidecast-job
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-job
            mountPath: /etc/tidecast/job
            optional: false
          emptyDirMounts:
          - mountPath: /tmp
            volumeName: scratch
          imagePullPolicy: IfNotPresent
          podMetadata:
            labels:
              app.kubernetes.io/component: training
              app.kubernetes.io/instance: tidecast
              app.kubernetes.io/name: tidecast
              sidecar.istio.io/inject: 'false'
          secretAsEnv:
          - keyToEnv:
            - envVar: TIDECAST_WEBHOOK
              secretKey: TIDECAST_WEBHOOK
            optional: true
            secretName: tidecast-auth
            secretNameParameter:
              runtimeValue:
                constant: tidecast-auth
          - keyToEnv:
            - envVar: TIDECAST_LEDGER
              secretKey: TIDECAST_LEDGER
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: TIDECAST_STUDIES
              secretKey: TIDECAST_STUDIES
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
          - keyToEnv:
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
        exec-search-2:
          configMapAsEnv:
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: TIDECAST_LAKE
              envVar: TIDECAST_LAKE
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          - configMapName: tidecast-settings
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-settings
            keyToEnv:
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            optional: true
          configMapAsVolume:
          - configMapName: tidecast-job
            configMapNameParameter:
              runtimeValue:
                constant: tidecast-job
            mountPath: /etc/tidecast/job
            optional: false
          emptyDirMounts:
          - mountPath: /tmp
            volumeName: scratch
          imagePullPolicy: IfNotPresent
          podMetadata:
            labels:
              app.kubernetes.io/component: training
              app.kubernetes.io/instance: tidecast
              app.kubernetes.io/name: tidecast
              sidecar.istio.io/inject: 'false'
          secretAsEnv:
          - keyToEnv:
            - envVar: TIDECAST_WEBHOOK
              secretKey: TIDECAST_WEBHOOK
            optional: true
            secretName: tidecast-auth
            secretNameParameter:
              runtimeValue:
                constant: tidecast-auth
          - keyToEnv:
            - envVar: TIDECAST_LEDGER
              secretKey: TIDECAST_LEDGER
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: TIDECAST_STUDIES
              secretKey: TIDECAST_STUDIES
            optional: false
            secretName: tidecast-postgres
            secretNameParameter:
              runtimeValue:
                constant: tidecast-postgres
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
          - keyToEnv:
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            optional: true
            secretName: tidecast-s3
            secretNameParameter:
              runtimeValue:
                constant: tidecast-s3
