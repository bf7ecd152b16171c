# PIPELINE DEFINITION
# Name: tidecast-training
# Description: Train, evaluate, register and promote a model, as `tidecast train` does.
# Inputs:
#    attempt: int [Default: 0.0]
#    horizons: str [Default: '']
#    members: str [Default: '']
#    name: str [Default: '']
#    preset: str [Default: '']
#    source: str [Default: '']
#    spec: str [Default: '']
# Outputs:
#    Output: dict
components:
  comp-decompose:
    executorLabel: exec-decompose
    inputDefinitions:
      artifacts:
        bars:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        spec:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-evaluate:
    executorLabel: exec-evaluate
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        members:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isArtifactList: true
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-features:
    executorLabel: exec-features
    inputDefinitions:
      artifacts:
        bars:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        spec:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      outputs:
        artifacts:
          pipelinechannel--train-out:
            artifactSelectors:
            - outputArtifactKey: out
              producerSubtask: train
      tasks:
        train:
          cachingOptions: {}
          componentRef:
            name: comp-train
          inputs:
            artifacts:
              data:
                componentInputArtifact: pipelinechannel--features-out
            parameters:
              member:
                componentInputParameter: pipelinechannel--learners-Output-loop-item
          retryPolicy:
            backoffDuration: 30s
            backoffFactor: 2.0
            backoffMaxDuration: 3600s
            maxRetryCount: 2
          taskInfo:
            name: train
    inputDefinitions:
      artifacts:
        pipelinechannel--features-out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--learners-Output:
          parameterType: LIST
        pipelinechannel--learners-Output-loop-item:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pipelinechannel--train-out:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isArtifactList: true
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
  comp-learners:
    executorLabel: exec-learners
    inputDefinitions:
      parameters:
        spec:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
  comp-plan:
    executorLabel: exec-plan
    inputDefinitions:
      parameters:
        attempt:
          parameterType: NUMBER_INTEGER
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
        policy:
          parameterType: STRING
  comp-promote:
    executorLabel: exec-promote
    inputDefinitions:
      artifacts:
        version:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        attempt:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
        scores:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRUCT
  comp-register:
    executorLabel: exec-register
    inputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        member:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-validate:
    executorLabel: exec-validate
    inputDefinitions:
      artifacts:
        bars:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        policy:
          parameterType: STRING
        spec:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        out:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-decompose:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - decompose
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef decompose(spec: str, bars: Input[Dataset], out: Output[Dataset]):\n\
          \    from pathlib import Path\n\n    from tidecast.spec import Spec\n  \
          \  from tidecast.workflows import stages\n    from tidecast.workspace import\
          \ Workspace\n\n    workspace = Workspace.from_environment()\n    stages.decompose_bars(workspace,\
          \ Spec.model_validate_json(spec), Path(bars.path), Path(out.path))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(data: Input[Dataset], members: Input[list[Model]], out:\
          \ Output[Model]):\n    from pathlib import Path\n\n    from tidecast.workflows\
          \ import stages\n    from tidecast.workspace import Workspace\n\n    member_directories\
          \ = [Path(member.path) for member in members]\n    stages.evaluate_members(Workspace.from_environment(),\
          \ Path(data.path), member_directories, Path(out.path))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-features:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - features
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef features(spec: str, bars: Input[Dataset], out: Output[Dataset]):\n\
          \    from pathlib import Path\n\n    from tidecast.spec import Spec\n  \
          \  from tidecast.workflows import stages\n    from tidecast.workspace import\
          \ Workspace\n\n    workspace = Workspace.from_environment()\n    stages.build_features(workspace,\
          \ Spec.model_validate_json(spec), Path(bars.path), Path(out.path))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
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
    exec-learners:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - learners
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef learners(spec: str) -> list[str]:\n    from tidecast.spec import\
          \ Spec\n\n    return list(Spec.model_validate_json(spec).learners)\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-plan:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan(\n    source: str,\n    name: str,\n    horizons: str,\n\
          \    members: str,\n    preset: str,\n    spec: str,\n    attempt: int,\n\
          \    policy: dsl.OutputPath(str),  # type: ignore[valid-type]\n) -> str:\n\
          \    import json\n    from pathlib import Path\n\n    from tidecast.spec\
          \ import Spec\n    from tidecast.workflows.planning import merge_arguments\n\
          \    from tidecast.workflows.training_plan import plan_training\n    from\
          \ tidecast.workspace import Workspace\n\n    # An empty string is a pipeline\
          \ parameter that was not given.\n    base_spec = Spec.from_yaml(spec) if\
          \ spec else None\n    overrides = {\"horizons\": horizons or None, \"members\"\
          : members or None}\n    requested_spec = merge_arguments(source or None,\
          \ name or None, base_spec, preset, overrides)\n    training_plan = plan_training(Workspace.from_environment(),\
          \ requested_spec, source or None, attempt)\n    # The whole spec cannot\
          \ tell which of its policy settings the user stated.\n    Path(policy).write_text(json.dumps(training_plan.policy_settings))\n\
          \    return training_plan.spec.model_dump_json()\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-promote:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - promote
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef promote(version: Input[Artifact], attempt: int, report: Output[dsl.HTML],\
          \ scores: Output[Metrics]) -> dict:\n    from pathlib import Path\n\n  \
          \  from tidecast.core.allocator import enable_memory_retention\n    from\
          \ tidecast.workflows.retryable_tasks import promote_version_once\n    from\
          \ tidecast.workspace import Workspace\n\n    enable_memory_retention()\n\
          \    workspace = Workspace.from_environment()\n    result = promote_version_once(workspace,\
          \ Path(version.path), Path(report.path), attempt)\n    for verdict in result.horizons:\n\
          \        for key, value in verdict.items():\n            if key != \"horizon\"\
          :\n                scores.log_metric(f\"h{verdict['horizon']} {key}\", float(value))\n\
          \    return result.as_json()\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-register:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - register
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef register(model: Input[Model], out: Output[Artifact]):\n    from\
          \ pathlib import Path\n\n    from tidecast.workflows.retryable_tasks import\
          \ register_bundle_once\n    from tidecast.workspace import Workspace\n\n\
          \    register_bundle_once(Workspace.from_environment(), Path(model.path),\
          \ Path(out.path))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-train:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train(data: Input[Dataset], member: str, out: Output[Model]):\n\
          \    from pathlib import Path\n\n    from tidecast.core.allocator import\
          \ enable_memory_retention\n    from tidecast.workflows import stages\n \
          \   from tidecast.workspace import Workspace\n\n    enable_memory_retention()\n\
          \    stages.train_member(Workspace.from_environment(), Path(data.path),\
          \ member, Path(out.path))\n\n"
        env:
        - name: TIDECAST_JOB_TEMPLATE
          value: /etc/tidecast/job/job.yaml
        image: tidecast:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 2.147483648
          resourceCpuRequest: '1'
          resourceMemoryRequest: 2Gi
    exec-validate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - validate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef validate(spec: str, policy: str, bars: Input[Dataset], out: Output[Dataset]):\n\
          \    import json\n    from pathlib import Path\n\n    from tidecast.spec\
          \ import Spec\n    from tidecast.workflows import stages\n    from tidecast.workflows.training_plan\
          \ import TrainingPlan, apply_planned_policy\n    from tidecast.workspace\
          \ import Workspace\n\n    workspace = Workspace.from_environment()\n   \
          \ training_plan = TrainingPlan(spec=Spec.model_validate_json(spec), policy_settings=json.loads(policy))\n\
          \    stages.validate_bars(workspace, training_plan.spec, Path(bars.path),\
          \ Path(out.path))\n    policy_decision = apply_planned_policy(workspace,\
          \ training_plan)\n    if policy_decision:\n        print(policy_decision.reason)\n\
          \n"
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
  description: Train, evaluate, register and promote a model, as `tidecast train`
    does.
  name: tidecast-training
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: promote
    tasks:
      decompose:
        cachingOptions: {}
        componentRef:
          name: comp-decompose
        dependentTasks:
        - plan
        - validate
        inputs:
          artifacts:
            bars:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: validate
          parameters:
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: decompose
      evaluate:
        cachingOptions: {}
        componentRef:
          name: comp-evaluate
        dependentTasks:
        - features
        - for-loop-1
        inputs:
          artifacts:
            data:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: features
            members:
              taskOutputArtifact:
                outputArtifactKey: pipelinechannel--train-out
                producerTask: for-loop-1
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: evaluate
      features:
        cachingOptions: {}
        componentRef:
          name: comp-features
        dependentTasks:
        - decompose
        - plan
        inputs:
          artifacts:
            bars:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: decompose
          parameters:
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: features
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - features
        - learners
        inputs:
          artifacts:
            pipelinechannel--features-out:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: features
          parameters:
            pipelinechannel--learners-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: learners
        parameterIterator:
          itemInput: pipelinechannel--learners-Output-loop-item
          items:
            inputParameter: pipelinechannel--learners-Output
        taskInfo:
          name: for-loop-1
      ingest:
        cachingOptions: {}
        componentRef:
          name: comp-ingest
        dependentTasks:
        - plan
        inputs:
          parameters:
            attempt:
              componentInputParameter: attempt
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: ingest
      learners:
        cachingOptions: {}
        componentRef:
          name: comp-learners
        dependentTasks:
        - plan
        inputs:
          parameters:
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: learners
      plan:
        cachingOptions: {}
        componentRef:
          name: comp-plan
        inputs:
          parameters:
            attempt:
              componentInputParameter: attempt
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
          name: plan
      promote:
        cachingOptions: {}
        componentRef:
          name: comp-promote
        dependentTasks:
        - register
        inputs:
          artifacts:
            version:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: register
          parameters:
            attempt:
              componentInputParameter: attempt
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: promote
      register:
        cachingOptions: {}
        componentRef:
          name: comp-register
        dependentTasks:
        - evaluate
        inputs:
          artifacts:
            model:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: evaluate
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: register
      validate:
        cachingOptions: {}
        componentRef:
          name: comp-validate
        dependentTasks:
        - ingest
        - plan
        inputs:
          artifacts:
            bars:
              taskOutputArtifact:
                outputArtifactKey: out
                producerTask: ingest
          parameters:
            policy:
              taskOutputParameter:
                outputParameterKey: policy
                producerTask: plan
            spec:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
          maxRetryCount: 2
        taskInfo:
          name: validate
  inputDefinitions:
    parameters:
      attempt:
        defaultValue: 0.0
        description: The retraining attempt that this run closes. Only the monitor
          sets it.
        isOptional: true
        parameterType: NUMBER_INTEGER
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
      name:
        defaultValue: ''
        description: The model's name in the registry.
        isOptional: true
        parameterType: STRING
      preset:
        defaultValue: ''
        description: A built-in spec that implements a paper, such as drw or taesn.
        isOptional: true
        parameterType: STRING
      source:
        defaultValue: ''
        description: The source of the bars, such as lake:eth or s3://bucket/bars.parquet.
        isOptional: true
        parameterType: STRING
      spec:
        defaultValue: ''
        description: The text of a YAML spec. The other arguments override it.
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    parameters:
      Output:
        parameterType: STRUCT
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-decompose:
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
        exec-evaluate:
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
        exec-features:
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
        exec-learners:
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
        exec-plan:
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
        exec-promote:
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
        exec-register:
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
        exec-train:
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
        exec-validate:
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
