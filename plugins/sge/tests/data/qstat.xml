<?xml version='1.0'?>
<job_info  xmlns:xsd="http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas/qstat/qstat.xsd">
  <queue_info>
    <job_list state="running">
      <JB_job_number>1</JB_job_number>
      <JAT_prio>0.50000</JAT_prio>
      <JB_name>aaaaaaaaaaaa-test</JB_name>
      <JB_owner>root</JB_owner>
      <state>r</state>
      <JAT_start_time>2026-12-25T12:15:32</JAT_start_time>
      <queue_name>all.q@localhost</queue_name>
      <slots>1</slots>
      <tasks>1</tasks>
      <full_job_name>aaaaaaaaaaaa-test</full_job_name>
      <binding>NONE</binding>
    </job_list>
  </queue_info>
  <job_info>
    <job_list state="pending">
      <JB_job_number>2</JB_job_number>
      <JAT_prio>0.25000</JAT_prio>
      <JB_name>bbbbbbbbbbbb-test</JB_name>
      <JB_owner>root</JB_owner>
      <state>Eqw</state>
      <JB_submission_time>2026-12-25T12:15:32</JB_submission_time>
      <queue_name></queue_name>
      <slots>1</slots>
      <full_job_name>bbbbbbbbbbbb-test</full_job_name>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>1</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>aaaaaaaaaaaa-test</JB_name>
      <JB_owner>root</JB_owner>
      <state>qw</state>
      <JB_submission_time>2026-12-25T12:15:32</JB_submission_time>
      <queue_name></queue_name>
      <slots>1</slots>
      <tasks>3,5,7-9:1</tasks>
      <full_job_name>aaaaaaaaaaaa-test</full_job_name>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>1</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>aaaaaaaaaaaa-test</JB_name>
      <JB_owner>root</JB_owner>
      <state>hqw</state>
      <JB_submission_time>2026-12-25T12:15:32</JB_submission_time>
      <queue_name></queue_name>
      <slots>1</slots>
      <tasks>4,6</tasks>
      <full_job_name>aaaaaaaaaaaa-test</full_job_name>
      <binding>NONE</binding>
    </job_list>
    <job_list state="pending">
      <JB_job_number>3</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JB_name>cccccccccccc-test</JB_name>
      <JB_owner>root</JB_owner>
      <state>hqw</state>
      <JB_submission_time>2026-12-25T12:15:32</JB_submission_time>
      <queue_name></queue_name>
      <slots>1</slots>
      <full_job_name>cccccccccccc-test</full_job_name>
      <predecessor_jobs_req>bbbbbbbbbbbb*</predecessor_jobs_req>
      <predecessor_jobs>2</predecessor_jobs>
      <binding>NONE</binding>
    </job_list>
  </job_info>
</job_info>
