; What was simplified in the meaning of ReduceSum.
; `unsat` shows: (N <= 0) = false and 1*1 = 1 and wrap(-1) = -1
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(define-fun t1 () Int (- 1))
(assert (not (and (= (<= n1 0) false) (and (= (* 1 1) 1) (= (ite (and (<= (- 9223372036854775808) t1) (<= t1 9223372036854775807)) t1 (+ (- 9223372036854775808) (mod (- t1 (- 9223372036854775808)) 18446744073709551616))) t1)))))
(check-sat)
